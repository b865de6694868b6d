// What the stand-in for the CUDA driver knows about its process.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "libshm/base/unique_fd.hpp"
#include "libshm/cuda/driver_api.hpp"

namespace stand_in {

using namespace shmt::cuda;

inline constexpr Result kErrorNotInitialized = 3;
inline constexpr Result kErrorNoDevice = 100;
inline constexpr Result kErrorInvalidDevice = 101;
inline constexpr Result kErrorInvalidContext = 201;
inline constexpr Result kErrorInvalidHandle = 400;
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
};

// Work runs only when somebody waits for it. No stream waits for another.
struct Stream {
  Context* context = nullptr;
  std::vector<std::function<void()>> work;

  void drain() {
    for (const auto& step : std::exchange(work, {})) step();
  }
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
};

// The content of an IPC handle.
struct Export {
  pid_t pid;
  int fd;
  int device;
  uint64_t inode;
};

// Read by tests, through standInCounters.
struct Counters {
  uint64_t opens, open_blocks, registrations, locked_bytes, locked_bytes_copied;
};

struct Process {
  std::mutex mutex;
  std::vector<Context> contexts;  // by ordinal
  std::map<uintptr_t, Stream> streams;
  std::map<std::pair<Context*, pid_t>, Stream> default_streams;  // by thread; 0 is the legacy stream
  uintptr_t next_stream = 0x100;
  std::map<Address, Block> blocks;
  std::map<Address, size_t> locked;
  Counters counters{};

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

}  // namespace stand_in
