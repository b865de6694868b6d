#include "daemon/store/recovery.hpp"

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {

namespace {

// A stored registry may have this number for an object in a device pool that was shared by descriptor.
constexpr Placement kStoredCudaByFd{3};

}  // namespace

Recovery::Recovery(Registry& registry, Placements& placements)
    : registry_(registry), placements_(placements), ids_(registry.ids()) {
  for (const uint64_t id : ids_) {
    const Allocation memory = Allocation::of(registry.entry(id));
    if (memory.placement == kStoredCudaByFd) continue;  // its pool has gone
    if (memory.placement > Placement::kCuda || memory.bytes > 2 * kMaxObjectBytes ||
        !placements[memory.placement].occupy(memory)) {
      fail(SHMT_UNSUPPORTED, "the registry is damaged in entry {}", slot_of(id));
    }
  }
  if (const Usage host = placements.host_usage(); host.reserved > host.capacity) {
    fail(SHMT_FULL, "they take {}, more than the capacity of {} (raise --capacity)",
         human_bytes(host.reserved), human_bytes(host.capacity));
  }
}

void Recovery::finish(Instance& instance, Ledger& ledger, Lifetime& lifetime, LeaseTables& tables) {
  instance.complete(registry_.entries.size(), registry_.entries_used());
  if (instance.adopted()) instance.renew_access();
  tables.find_uncounted();
  registry_.repair_index();
  for (size_t i = 0; i < kCounters.size(); ++i) {
    if (!kCounters[i].only_grows) registry_.counters[i] = 0;
  }
  placements_.start();
  for (const uint64_t id : ids_) {
    if (registry_.entry(id).placement == kStoredCudaByFd) registry_.entry(id).placement = Placement::kCuda;
    ledger.add(id);
    if (is_live(registry_.state(id))) registry_.entry(id).ender_ticket = 0;  // that commit will never happen
    if (registry_.entry(id).ender_ticket != 0) tables.note_taker(id, 0);
    const bool lost = !placements_[registry_.entry(id).placement].outlasts_daemon();
    if (lost && is_live(registry_.state(id))) lifetime.retire(id);
    lifetime.seal_if_ended(id);
  }
  for (const uint64_t id : ids_) {
    const uint64_t replaced = registry_.entry(id).replaces;
    if (is_published(registry_.state(id)) && replaced != id && is_published(registry_.state(replaced)))
      lifetime.retire(replaced);
  }
  lifetime.sweep();
}

}  // namespace shmt
