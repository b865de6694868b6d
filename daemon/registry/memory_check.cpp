#include "daemon/registry/memory_check.hpp"

#include <filesystem>

#include "daemon/registry/registry.hpp"
#include "libshm/base/cgroup.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/segment.hpp"

namespace shmt {
namespace {

uint64_t registry_bytes() { return round_up(RegistryGeometry().fixed_bytes(), kMiB); }

}  // namespace

void check_memory_for(uint64_t capacity, uint64_t held) {
  const uint64_t registry = registry_bytes();
  const uint64_t needed = round_up(capacity, kHugePage) + registry;
  const std::filesystem::space_info space = std::filesystem::space(kSegmentFolder);
  if (space.capacity != 0 && space.available + held < needed) {  // a tmpfs with no limit reports a size of 0
    fail(SHMT_FULL,
         "cannot reserve {} and {} for the registry: /dev/shm has {} free (lower --capacity, or raise "
         "Docker's "
         "--shm-size)",
         human_bytes(capacity), human_bytes(registry), human_bytes(space.available + held));
  }
  if (const uint64_t limit = cgroup_limits().memory_bytes.value_or(UINT64_MAX); limit < needed) {
    fail(SHMT_FULL,
         "cannot reserve {}: this process's cgroup allows {} (lower --capacity, or raise that limit)",
         human_bytes(capacity), human_bytes(limit));
  }
}

uint64_t share_of_free_memory(uint64_t held) {
  const std::filesystem::space_info space = std::filesystem::space(kSegmentFolder);
  const uint64_t free = std::min<uint64_t>(space.capacity != 0 ? space.available : UINT64_MAX, free_memory());
  const uint64_t share = (free + held) / 4 / kHugePage * kHugePage;
  return std::max({share, held - std::min(held, RegistryGeometry().fixed_bytes()), kHugePage});
}

}  // namespace shmt
