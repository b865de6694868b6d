// A stand-in for libcuda.so.1, for tests on machines with no GPU. It has two devices, shares their memory
// between processes, and takes the least forgiving reading of each rule in cuda.h.
#include <sstream>
#include <string>

#include "tests/cuda/stand_in_state.hpp"

using namespace stand_in;

extern "C" {

Result cuInit(unsigned flags) {
  if (flags != 0) return kErrorInvalidValue;
  if (started_in != 0 && started_in != getpid()) return kErrorNotInitialized;
  // A driver that is slow to start, for as long as that file exists.
  for (const char* gate = std::getenv("STAND_IN_GATE"); gate != nullptr && access(gate, F_OK) == 0;)
    usleep(5000);
  const std::lock_guard lock(process.mutex);
  if (started_in != 0) return kSuccess;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  std::istringstream list(visible != nullptr ? visible : "0,1");
  // The list ends at its first entry that is no device.
  for (std::string entry; std::getline(list, entry, ',');) {
    if (entry.size() != 1 || entry[0] < '0' || entry[0] >= '0' + kDevices) break;
    process.contexts.push_back({entry[0] - '0'});
  }
  if (process.contexts.empty()) return kErrorNoDevice;
  started_in = getpid();
  return kSuccess;
}

Result cuGetErrorString(Result result, const char** description) {
  constexpr std::pair<Result, const char*> kDescriptions[] = {
      {kErrorInvalidValue, "invalid argument"},        {kErrorOutOfMemory, "out of memory"},
      {kErrorNotInitialized, "initialization error"},  {kErrorNoDevice, "no CUDA-capable device is detected"},
      {kErrorInvalidDevice, "invalid device ordinal"}, {kErrorInvalidContext, "invalid device context"},
      {kErrorInvalidHandle, "invalid resource handle"}};
  *description = nullptr;
  for (const auto& [code, text] : kDescriptions) {
    if (code == result) *description = text;
  }
  return *description != nullptr ? kSuccess : kErrorInvalidValue;
}

Result cuDeviceGetCount(int* count) {
  return on_device(0, [&](Context&) { *count = static_cast<int>(process.contexts.size()); });
}

Result cuDeviceGet(int* device, int ordinal) {
  return on_device(ordinal, [&](Context&) { *device = ordinal; });
}

Result cuDeviceGetUuid_v2(Uuid* uuid, int device) {
  return on_device(device, [&](Context& context) {
    auto next = static_cast<uint8_t>(0xa0 + 0x10 * context.device);
    for (uint8_t& byte : *uuid) byte = next++;
  });
}

Result cuDevicePrimaryCtxRetain(void** context, int device) {
  return on_device(device, [&](Context& primary) {
    primary.exists = true;
    *context = &primary;
  });
}

Result cuDevicePrimaryCtxGetState(int device, unsigned* flags, int* active) {
  *flags = 0;
  return on_device(device, [&](Context& primary) { *active = primary.exists ? 1 : 0; });
}

Result cuCtxPushCurrent_v2(void* context) {
  return started([&] {
    if (context == nullptr) return kErrorInvalidContext;
    context_stack.at(context_depth++) = static_cast<Context*>(context);
    return kSuccess;
  });
}

Result cuCtxPopCurrent_v2(void** context) {
  return in_context([&](Context& current) {
    *context = &current;
    --context_depth;
    return kSuccess;
  });
}

Result cuDeviceCanAccessPeer(int* can, int device, int peer) {
  return on_device(peer, [&](Context&) { *can = device != peer && has_peer_access() ? 1 : 0; });
}

Result cuCtxEnablePeerAccess(void* peer_context, unsigned flags) {
  return in_context([&](Context& context) {
    if (flags != 0 || peer_context == &context) return kErrorInvalidValue;
    if (!has_peer_access()) return kErrorNoPeerAccess;
    return std::exchange(context.reaches_peer, true) ? kErrorPeerAlreadyEnabled : kSuccess;
  });
}

void standInCounters(Counters* counters) {
  const std::lock_guard lock(process.mutex);
  *counters = process.counters;
}

}  // extern "C"
