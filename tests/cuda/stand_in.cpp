// A stand-in for libcuda.so.1, for tests on machines with no GPU. It has two devices, shares their memory
// between processes, and takes the least forgiving reading of each rule in cuda.h.
#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <cstring>
#include <sstream>
#include <string>

#include "tests/cuda/stand_in_state.hpp"

using namespace stand_in;

namespace {

Process& process = *new Process;  // never destroyed: clients call in during exit
std::atomic<pid_t> started_in;
thread_local std::array<Context*, 16> context_stack;
thread_local size_t context_depth;

Result started(const auto& call) {
  if (started_in != getpid()) return kErrorNotInitialized;
  const std::lock_guard lock(process.mutex);
  return call();
}

Result in_context(const auto& call) {
  return started(
      [&] { return context_depth == 0 ? kErrorInvalidContext : call(*context_stack[context_depth - 1]); });
}

Result on_device(int ordinal, const auto& call) {
  return started([&] {
    if (ordinal < 0 || ordinal >= std::ssize(process.contexts)) return kErrorInvalidDevice;
    call(process.contexts[static_cast<size_t>(ordinal)]);
    return kSuccess;
  });
}

Result on_stream(void* handle, const auto& call) {
  return in_context([&](Context& context) {
    const auto number = reinterpret_cast<uintptr_t>(handle);
    if (number <= kPerThreadStream) {
      Stream& stream = process.default_streams[{&context, number == kPerThreadStream ? gettid() : 0}];
      return call(stream);
    }
    if (!process.streams.contains(number)) undefined("a stream is used that does not exist");
    return call(process.streams.at(number));
  });
}

uint64_t inode_of(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 ? status.st_ino : 0;
}

Pages map_pages(size_t bytes, int protection, int flags, int fd) {
  void* start = mmap(nullptr, bytes, protection, flags, fd, 0);
  if (start == MAP_FAILED) undefined("mmap failed");
  return {static_cast<std::byte*>(start), Unmap{bytes}};
}

Address add_block(Context& context, shmt::UniqueFd file, int opens) {
  const int fd = file.get();
  const auto bytes = static_cast<size_t>(lseek(fd, 0, SEEK_END));
  Block block{&context,
              std::move(file),
              inode_of(fd),
              bytes,
              opens,
              map_pages(bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1),
              map_pages(bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd)};
  const auto address = reinterpret_cast<Address>(block.addresses.get());
  process.blocks.emplace(address, std::move(block));
  return address;
}

}  // namespace

extern "C" {

Result cuInit(unsigned flags) {
  if (flags != 0) return kErrorInvalidValue;
  if (started_in != 0 && started_in != getpid()) return kErrorNotInitialized;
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
  return on_device(device, [&](Context& primary) { *context = &primary; });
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

Result cuCtxSynchronize() {
  return in_context([](Context& context) {
    for (auto& [number, stream] : process.streams) {
      if (stream.context == &context) stream.drain();
    }
    for (auto& [owner, stream] : process.default_streams) {
      if (owner.first == &context) stream.drain();
    }
    return kSuccess;
  });
}

Result cuStreamCreate(void** stream, unsigned flags) {
  return in_context([&](Context& context) {
    if (flags != 1) undefined("only non-blocking streams are modelled");
    process.streams[process.next_stream].context = &context;
    *stream = reinterpret_cast<void*>(process.next_stream++);
    return kSuccess;
  });
}

Result cuStreamSynchronize(void* stream) {
  return on_stream(stream, [](Stream& queue) {
    queue.drain();
    return kSuccess;
  });
}

Result cuStreamDestroy_v2(void* stream) {
  return on_stream(stream, [&](Stream& queue) {
    queue.drain();
    return process.streams.erase(reinterpret_cast<uintptr_t>(stream)) == 1 ? kSuccess : kErrorInvalidHandle;
  });
}

Result cuMemAlloc_v2(Address* address, size_t bytes) {
  return in_context([&](Context& context) {
    if (bytes == 0) return kErrorInvalidValue;
    if (bytes > kDeviceBytes - context.allocated) return kErrorOutOfMemory;
    shmt::UniqueFd file(memfd_create("cuda-stand-in", MFD_CLOEXEC));
    if (ftruncate(file.get(), static_cast<off_t>(bytes)) != 0) return kErrorOutOfMemory;
    context.allocated += bytes;
    *address = add_block(context, std::move(file), 0);
    return kSuccess;
  });
}

Result cuIpcGetMemHandle(IpcHandle* handle, Address address) {
  return in_context([&](Context&) {
    const auto found = process.blocks.find(address);
    if (found == process.blocks.end() || found->second.opens > 0) return kErrorInvalidValue;
    const Block& block = found->second;
    const Export exported{getpid(), block.file.get(), block.context->device, block.inode};
    *handle = {};
    std::memcpy(handle->data(), &exported, sizeof exported);
    return kSuccess;
  });
}

Result cuIpcOpenMemHandle_v2(Address* address, IpcHandle handle, unsigned flags) {
  return in_context([&](Context& context) {
    Export exported{};
    std::memcpy(&exported, handle.data(), sizeof exported);
    if (flags != kLazyPeerAccess) return kErrorInvalidValue;
    // The devices have no peer access.
    if (exported.pid == getpid() || exported.device != context.device) return kErrorInvalidContext;
    const auto path = "/proc/" + std::to_string(exported.pid) + "/fd/" + std::to_string(exported.fd);
    shmt::UniqueFd file(open(path.c_str(), O_RDWR | O_CLOEXEC));
    if (!file || inode_of(file.get()) != exported.inode) return kErrorInvalidHandle;
    ++process.counters.opens;
    for (auto& [start, block] : process.blocks) {
      if (block.inode != exported.inode) continue;
      ++block.opens;
      *address = start;
      return kSuccess;
    }
    ++process.counters.open_blocks;
    *address = add_block(context, std::move(file), 1);
    return kSuccess;
  });
}

Result cuIpcCloseMemHandle(Address address) {
  return in_context([&](Context& context) {
    const auto found = process.blocks.find(address);
    if (found == process.blocks.end() || found->second.opens == 0) return kErrorInvalidValue;
    if (found->second.context != &context) return kErrorInvalidContext;
    if (--found->second.opens > 0) return kSuccess;
    process.blocks.erase(found);
    --process.counters.open_blocks;
    return kSuccess;
  });
}

Result cuMemcpyAsync(Address to, Address from, size_t bytes, void* stream) {
  return on_stream(stream, [&](Stream& queue) {
    if (bytes == 0) return kSuccess;
    if (!process.is_whole(to, bytes) || !process.is_whole(from, bytes)) return kErrorInvalidValue;
    process.counters.locked_bytes_copied += process.locked_part(to, bytes) + process.locked_part(from, bytes);
    queue.work.emplace_back([=] { std::memmove(process.content_at(to), process.content_at(from), bytes); });
    return kSuccess;
  });
}

Result cuMemsetD8Async(Address to, unsigned char value, size_t bytes, void* stream) {
  return on_stream(stream, [&](Stream& queue) {
    if (process.block_at(to) == nullptr || !process.is_whole(to, bytes)) return kErrorInvalidValue;
    queue.work.emplace_back([=] { std::memset(process.content_at(to), value, bytes); });
    return kSuccess;
  });
}

Result cuPointerGetAttribute(void* value, int attribute, Address address) {
  return started([&] {
    if (attribute != kPointerDeviceOrdinal) undefined("that attribute is not modelled");
    const Block* block = process.block_at(address);
    if (block == nullptr) return kErrorInvalidValue;
    *static_cast<int*>(value) = static_cast<int>(block->context - process.contexts.data());
    return kSuccess;
  });
}

Result cuMemHostRegister_v2(void* memory, size_t bytes, unsigned flags) {
  return in_context([&](Context&) {
    const auto address = reinterpret_cast<Address>(memory);
    if (flags != kRegisterPortable) undefined("only portable page-locking is modelled");
    if (process.locked_part(address, bytes) > 0) return kErrorAlreadyRegistered;
    if (bytes == 0 || process.block_at(address) != nullptr) return kErrorInvalidValue;
    process.locked[address] = bytes;
    ++process.counters.registrations;
    process.counters.locked_bytes += bytes;
    return kSuccess;
  });
}

Result cuMemHostUnregister(void* memory) {
  return in_context([&](Context&) {
    const auto range = process.locked.extract(reinterpret_cast<Address>(memory));
    if (!range) return kErrorNotRegistered;
    process.counters.locked_bytes -= range.mapped();
    return kSuccess;
  });
}

void standInCounters(Counters* counters) {
  const std::lock_guard lock(process.mutex);
  *counters = process.counters;
}

}  // extern "C"

#define SAME_AS_DECLARED(symbol, parameters) \
  static_assert(std::is_same_v<decltype(&symbol), decltype(DriverApi::symbol)>);
SHMT_CUDA_FUNCTIONS(SAME_AS_DECLARED)
