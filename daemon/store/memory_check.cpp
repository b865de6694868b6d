#include "daemon/store/memory_check.hpp"

#include <filesystem>
#include <fstream>

#include "daemon/store/registry.hpp"
#include "libshm/format/error.hpp"
#include "libshm/format/segment.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {
namespace {

namespace fs = std::filesystem;

// The lowest limit on the way up from `group`. A file that is missing, or says "max", sets none.
uint64_t lowest_limit(const fs::path& mount, fs::path group, const char* file) {
  uint64_t lowest = UINT64_MAX;
  for (;; group = group.parent_path()) {
    if (uint64_t limit = 0; std::ifstream(mount / group.relative_path() / file) >> limit) {
      lowest = std::min(lowest, limit);
    }
    if (!group.has_relative_path()) return lowest;
  }
}

uint64_t cgroup_limit() {
  uint64_t limit = UINT64_MAX;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (controllers.empty()) {
      limit = std::min(limit, lowest_limit("/sys/fs/cgroup", path, "memory.max"));
    } else if (controllers == "memory") {
      limit = std::min(limit, lowest_limit("/sys/fs/cgroup/memory", path, "memory.limit_in_bytes"));
    }
  }
  return limit;
}

}  // namespace

void check_memory_for(uint64_t capacity, uint64_t held) {
  const uint64_t registry = round_up(RegistryGeometry().fixed_bytes(), kMiB);
  const uint64_t needed = round_up(capacity, kHugePage) + registry;
  const fs::space_info space = fs::space(kSegmentFolder);
  if (space.capacity != 0 && space.available + held < needed) {  // a tmpfs with no limit reports a size of 0
    fail(SHMT_FULL,
         "cannot reserve {} and {} for the registry: /dev/shm has {} free (lower --capacity, or raise "
         "Docker's "
         "--shm-size)",
         human_bytes(capacity), human_bytes(registry), human_bytes(space.available + held));
  }
  if (const uint64_t limit = cgroup_limit(); limit < needed) {
    fail(SHMT_FULL,
         "cannot reserve {}: this process's cgroup allows {} (lower --capacity, or raise that limit)",
         human_bytes(capacity), human_bytes(limit));
  }
}

}  // namespace shmt
