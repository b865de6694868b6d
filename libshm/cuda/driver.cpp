#include "libshm/cuda/driver.hpp"

#include <dlfcn.h>

#include <atomic>

#include "libshm/base/error.hpp"
#include "libshm/process/fork.hpp"

namespace shmt::cuda {
namespace {

constexpr int kMaxDevices = 256;

// No mutex: a fork during the slow first call would leave it locked. Two threads may both load, harmlessly.
std::atomic<const DriverApi*> loaded_api;
std::atomic<uint64_t> loaded_at_depth;
std::array<std::atomic<void*>, kMaxDevices> primary_contexts, own_streams;

const char* reason(const DriverApi& api, Result result) {
  const char* description = nullptr;
  return api.cuGetErrorString(result, &description) == kSuccess ? description : "an unknown error";
}

DriverApi load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail(SHMT_UNSUPPORTED, "there is no CUDA driver: {}", dlerror());
  DriverApi api;
#define SHMT_LOAD(symbol, parameters)                                           \
  api.symbol = reinterpret_cast<decltype(api.symbol)>(dlsym(library, #symbol)); \
  if (api.symbol == nullptr)                                                    \
    fail(SHMT_UNSUPPORTED,                                                      \
         "the CUDA driver is older than 11.4: it "                              \
         "lacks " #symbol);
  SHMT_CUDA_FUNCTIONS(SHMT_LOAD)
#undef SHMT_LOAD
  if (const Result result = api.cuInit(0); result != kSuccess) {
    // Another library may have started it before a fork, which this one cannot know.
    fail(SHMT_UNSUPPORTED, "CUDA cannot start: {}{}", reason(api, result),
         result == kErrorNotInitialized ? " (it does not survive fork: start this process with spawn)" : "");
  }
  return api;
}

int device_handle(int ordinal) {
  if (const int count = device_count(); ordinal < 0 || ordinal >= count) {
    fail(SHMT_UNSUPPORTED, "there is no CUDA device {}: this process sees {}", ordinal, count);
  }
  int device = 0;
  check(driver().cuDeviceGet(&device, ordinal), "find a device");
  return device;
}

}  // namespace

const DriverApi& driver() {
  if (loaded_api == nullptr) {
    auto api = std::make_unique<const DriverApi>(load());
    loaded_at_depth = fork_depth();
    const DriverApi* none = nullptr;
    if (loaded_api.compare_exchange_strong(none, api.get())) return *api.release();
  }
  if (!driver_is_loaded())
    fail(SHMT_UNSUPPORTED, "CUDA does not survive fork: start this process with spawn");
  return *loaded_api;
}

bool driver_is_loaded() { return loaded_api != nullptr && loaded_at_depth == fork_depth(); }

void check(Result result, const char* what) {
  if (result == kSuccess) return;
  const shmt_status status = result == kErrorOutOfMemory    ? SHMT_FULL
                             : result == kErrorInvalidValue ? SHMT_INVALID_ARGUMENT
                                                            : SHMT_UNAVAILABLE;
  fail(status, "CUDA cannot {}: {}", what, reason(driver(), result));
}

int device_count() {
  int count = 0;
  check(driver().cuDeviceGetCount(&count), "count the devices");
  return std::min(count, kMaxDevices);
}

Uuid device_uuid(int ordinal) {
  Uuid uuid{};
  check(driver().cuDeviceGetUuid_v2(&uuid, device_handle(ordinal)), "read a device's UUID");
  return uuid;
}

std::optional<int> find_device(const Uuid& uuid) {
  for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
    if (device_uuid(ordinal) == uuid) return ordinal;
  }
  return std::nullopt;
}

std::string uuid_text(const Uuid& uuid) {
  std::string result = "GPU";
  for (size_t i = 0; i < uuid.size(); ++i) {
    result += text("{}{:02x}", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "", uuid[i]);
  }
  return result;
}

// Retained for good, as the runtime API does.
void* primary_context(int ordinal) {
  auto& context = primary_contexts.at(static_cast<size_t>(ordinal));
  if (context == nullptr) {
    void* retained = nullptr;
    check(driver().cuDevicePrimaryCtxRetain(&retained, device_handle(ordinal)), "get a device's context");
    context = retained;
  }
  return context;
}

void* own_stream(int ordinal) {
  auto& stream = own_streams.at(static_cast<size_t>(ordinal));
  if (stream == nullptr) {
    const ContextScope context(ordinal);
    void* made = nullptr;
    check(driver().cuStreamCreate(&made, kNonBlockingStream), "make a stream");
    stream = made;
  }
  return stream;
}

bool enable_peer_access(int ordinal, int peer) {
  int possible = 0;
  check(driver().cuDeviceCanAccessPeer(&possible, device_handle(ordinal), device_handle(peer)),
        "ask about peer access");
  if (possible == 0) return false;
  const ContextScope context(ordinal);
  // It may be on already, or the device may have too many peers. Copies work either way.
  driver().cuCtxEnablePeerAccess(primary_context(peer), 0);
  return true;
}

ContextScope::ContextScope(int ordinal) {
  check(driver().cuCtxPushCurrent_v2(primary_context(ordinal)), "enter a device's context");
}

ContextScope::~ContextScope() {
  void* left = nullptr;
  loaded_api.load()->cuCtxPopCurrent_v2(&left);
}

void synchronize(void* stream) {
  check(stream != nullptr ? driver().cuStreamSynchronize(stream) : driver().cuCtxSynchronize(),
        "wait for queued work");
}

}  // namespace shmt::cuda
