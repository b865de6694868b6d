#include "libshm/base/cgroup.hpp"

#include <sched.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "libshm/base/units.hpp"

namespace shmt {
namespace {

namespace fs = std::filesystem;

void lower_to(std::optional<uint64_t>& limit, uint64_t value) {
  limit = std::min(limit.value_or(value), value);
}

// A file that is missing, or that says "max" or -1, sets no limit.
void read_limits(const fs::path& folder, CgroupLimits& limits) {
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    if (uint64_t bytes = 0; std::ifstream(folder / name) >> bytes) lower_to(limits.memory_bytes, bytes);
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

unsigned usable_cores() {
  cpu_set_t allowed;
  const uint64_t cores =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
  return static_cast<unsigned>(std::min(cores, cgroup_limits().cores.value_or(cores)));
}

}  // namespace shmt
