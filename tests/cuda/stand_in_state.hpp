// What the stand-in for the CUDA driver knows about its process.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "libshm/base/unique_fd.hpp"
#include "libshm/cuda/driver_api.hpp"

// A definition that differs from the library's declaration does not compile.
namespace shmt::cuda {
#define SHMT_DECLARE_STAND_IN(symbol, parameters) extern "C" Result symbol parameters;
SHMT_CUDA_FUNCTIONS(SHMT_DECLARE_STAND_IN)
}  // namespace shmt::cuda

namespace stand_in {

using namespace shmt::cuda;

inline constexpr Result kErrorNoDevice = 100;
inline constexpr Result kErrorInvalidDevice = 101;
inline constexpr Result kErrorInvalidContext = 201;
inline constexpr Result kErrorNoPeerAccess = 217;
inline constexpr Result kErrorInvalidHandle = 400;
inline constexpr Result kErrorPeerAlreadyEnabled = 704;
inline constexpr Result kErrorAlreadyRegistered = 712;
inline constexpr Result kErrorNotRegistered = 713;

inline constexpr int kDevices = 2;
inline constexpr size_t kDeviceBytes = size_t{1} << 30;  // for each process

// For what the real driver leaves undefined: an error code could be ignored.
[[noreturn]] inline void undefined(const char* what) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", what);
  std::abort();
}

struct Context {
  int device = 0;  // as the machine counts, whatever this process sees
  size_t allocated = 0;
  bool exists = false;
  bool reaches_peer = false;
};

// Work runs only when somebody waits for it, and never while a test holds the stream. No stream waits for
// another.
struct Stream {
  Context* context = nullptr;
  std::vector<std::function<void()>> work;
  bool is_held = false;

  // False while it is held.
  bool drain() {
    if (is_held) return false;
    for (const auto& step : std::exchange(work, {})) step();
    return true;
  }
};

struct Event {
  Context* context;
  Stream* stream = nullptr;  // null once the work before it has run
};

struct Unmap {
  size_t bytes;
  void operator()(std::byte* start) const { munmap(start, bytes); }
};
using Pages = std::unique_ptr<std::byte, Unmap>;

// Device memory: a memfd, behind addresses that the host cannot dereference.
struct Block {
  Context* context;
  shmt::UniqueFd file;
  uint64_t inode;
  size_t bytes;
  int opens;  // 0 in the process that allocated it
  Pages addresses;
  Pages content;
  // Only of memory that cuMemMap has mapped: each device's access, by its ordinal.
  std::optional<std::map<int, int>> access;
};

// Of cuMemCreate, or imported.
struct Allocation {
  Context* context;
  shmt::UniqueFd file;
};

// The content of an IPC handle.
struct Export {
  pid_t pid;
  int fd;
  int device;
  uint64_t inode;
  uid_t uid;
  uint64_t pid_namespace;
};

// Read by tests, through standInCounters.
struct Counters {
  uint64_t opens, open_blocks, registrations, locked_bytes, locked_bytes_copied, events, direct_peer_bytes,
      staged_peer_bytes;
};

struct Process {
  std::mutex mutex;
  std::vector<Context> contexts;  // by ordinal
  std::map<uintptr_t, Stream> streams;
  std::map<std::pair<Context*, pid_t>, Stream> default_streams;  // by thread; 0 is the legacy stream
  uintptr_t next_handle = 0x100;
  std::map<Address, Block> blocks;
  std::map<Address, size_t> locked;
  std::map<uintptr_t, std::shared_ptr<Event>> events;
  std::map<AllocationHandle, Allocation> allocations;
  std::map<Address, Pages> reservations;
  bool forbids_device_waits = false;
  Counters counters{};

  int ordinal_of(const Context& context) const { return static_cast<int>(&context - contexts.data()); }

  Block* block_at(Address address) {
    auto found = blocks.upper_bound(address);
    if (found == blocks.begin()) return nullptr;
    --found;
    return address - found->first < found->second.bytes ? &found->second : nullptr;
  }

  // How many bytes of the range are page-locked, in the first registration that it touches.
  size_t locked_part(Address address, size_t bytes) const {
    for (const auto& [start, size] : locked) {
      const Address first = std::max(start, address), end = std::min(start + size, address + bytes);
      if (first < end) return end - first;
    }
    return 0;
  }

  // A range must lie within one allocation or registration, or touch none.
  bool is_whole(Address address, size_t bytes) {
    if (const Block* block = block_at(address)) return block == block_at(address + bytes - 1);
    const size_t part = locked_part(address, bytes);
    return address != 0 && (part == 0 || part == bytes);
  }

  std::byte* content_at(Address address) {
    auto* plain = reinterpret_cast<std::byte*>(address);
    const Block* block = block_at(address);
    return block != nullptr ? block->content.get() + (plain - block->addresses.get()) : plain;
  }
};

inline Process& process = *new Process;  // never destroyed: clients call in during exit
inline std::atomic<pid_t> started_in;
inline thread_local std::array<Context*, 16> context_stack;
inline thread_local size_t context_depth;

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
      Stream& stream = process.default_streams[{
          &context, number == kPerThreadStream ? static_cast<pid_t>(syscall(SYS_gettid)) : 0}];
      stream.context = &context;
      return call(stream);
    }
    if (!process.streams.contains(number)) undefined("a stream is used that does not exist");
    return call(process.streams.at(number));
  });
}

// A test sets it for a machine whose devices have no peer access.
inline bool has_peer_access() { return std::getenv("STAND_IN_NO_PEERS") == nullptr; }

}  // namespace stand_in
