// What this process may use: the lowest limit of its own cgroup and of those above it, in version 1 or 2.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace shmt {

struct CgroupLimits {
  std::optional<uint64_t> memory_bytes;
  std::optional<uint64_t> free_memory_bytes;  // with the cache of files, which the kernel can drop
  std::optional<uint64_t> cores;              // the CPU quota, rounded up
};

// `root` is the folder that holds proc and sys.
CgroupLimits cgroup_limits(const std::string& root = "/");

// What this process could still take, from its cgroup and from the machine.
uint64_t free_memory(const std::string& root = "/");

// The cores that this process may run on, within its quota.
unsigned usable_cores();

}  // namespace shmt
