#include "libshm/base/cgroup.hpp"

#include <sched.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>

#include "libshm/base/units.hpp"

namespace shmt {
namespace {

namespace fs = std::filesystem;

void lower_to(std::optional<uint64_t>& limit, uint64_t value) {
  limit = std::min(limit.value_or(value), value);
}

// From a file with a name and a number on each line.
std::optional<uint64_t> number_named(const fs::path& file, std::string_view wanted) {
  std::ifstream lines(file);
  std::string name, unit;
  for (uint64_t number = 0; lines >> name >> number && std::getline(lines, unit);) {
    if (name == wanted) return number;
  }
  return std::nullopt;
}

struct MemoryFiles {
  const char* limit;
  const char* usage;
  std::array<const char*, 2> file_cache;  // lines of memory.stat
};

constexpr std::array kMemoryFiles{
    MemoryFiles{"memory.max", "memory.current", {"active_file", "inactive_file"}},
    MemoryFiles{
        "memory.limit_in_bytes", "memory.usage_in_bytes", {"total_active_file", "total_inactive_file"}}};

// A file that is missing, or that says "max" or -1, sets no limit.
void read_limits(const fs::path& folder, CgroupLimits& limits) {
  for (const MemoryFiles& files : kMemoryFiles) {
    uint64_t limit = 0, used = 0;
    if (!(std::ifstream(folder / files.limit) >> limit)) continue;
    std::ifstream(folder / files.usage) >> used;
    for (const char* name : files.file_cache)
      used -= std::min(used, number_named(folder / "memory.stat", name).value_or(0));
    lower_to(limits.memory_bytes, limit);
    lower_to(limits.free_memory_bytes, limit - std::min(limit, used));
  }
  int64_t quota = 0, period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) lower_to(limits.cores, round_up(quota, period) / period);
}

}  // namespace

CgroupLimits cgroup_limits(const std::string& root) {
  CgroupLimits limits;
  std::ifstream groups(fs::path(root) / "proc/self/cgroup");
  std::string id, controllers, group;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') &&
         std::getline(groups, group)) {
    // Version 1 has a folder for each set of controllers. Version 2 names none.
    const fs::path mount = fs::path(root) / "sys/fs/cgroup" / controllers;
    for (fs::path level = group; level.has_relative_path(); level = level.parent_path()) {
      read_limits(mount / level.relative_path(), limits);
    }
    read_limits(mount, limits);
  }
  return limits;
}

uint64_t free_memory(const std::string& root) {
  std::optional<uint64_t> free = cgroup_limits(root).free_memory_bytes;
  if (const auto kibibytes = number_named(fs::path(root) / "proc/meminfo", "MemAvailable:"))
    lower_to(free, *kibibytes * 1024);
  return free.value_or(UINT64_MAX / 2);
}

unsigned usable_cores() {
  cpu_set_t allowed;
  const uint64_t cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  return static_cast<unsigned>(std::min(cores, cgroup_limits().cores.value_or(cores)));
}

}  // namespace shmt
