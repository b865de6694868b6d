#include "daemon/store/space.hpp"

#include "libshm/base/user_text.hpp"

namespace shmt {

void Space::reserve(Allocation& allocation, size_t record_bytes, std::string_view key) {
  PlacementMemory& memory = placements_[allocation.placement];
  const Usage usage = memory.usage(allocation.device);
  const auto refusal = [&](const std::string& reason) {
    return text("cannot reserve {} for {}: {}", human_bytes(allocation.bytes), quote(key), reason);
  };
  if (allocation.bytes > usage.capacity) {
    throw Error(SHMT_FULL, refusal(text("the whole capacity is {} (raise {})", human_bytes(usage.capacity),
                                        usage.flag)));
  }
  const auto fits = [&] { return registry_.has_room(record_bytes) && memory.find(allocation); };
  lifetime_.reclaim_if_cheap();  // first, because memory that was just freed is still in the cache
  if (!fits()) lifetime_.sweep();
  // The registry may be what is short, so ask for more each time that a round was not enough.
  for (uint64_t at_least = 1; !fits(); at_least = std::min(2 * at_least, kMaxObjectBytes)) {
    if (!evict(allocation, at_least)) throw NoRoom(refusal(why_full(allocation, record_bytes)), allocation);
  }
  placements_.reserve(allocation);
}

bool Space::would_fit_without(Allocation allocation, std::span<const uint64_t> ids) {
  for (const uint64_t id : ids)
    placements_[registry_.entry(id).placement].vacate(Allocation::of(registry_.entry(id)));
  const bool fits = placements_[allocation.placement].find(allocation);
  for (const uint64_t id : ids)
    placements_[registry_.entry(id).placement].occupy(Allocation::of(registry_.entry(id)));
  return fits;
}

// Evicts objects until `allocation` has room and `at_least` bytes have gone; or none at all, if it would have
// no room anyway.
bool Space::evict(const Allocation& allocation, uint64_t at_least) {
  const Budget budget = placements_.budget(allocation);
  const Usage usage = placements_[allocation.placement].usage(allocation.device);
  const uint64_t demand = usage.reserved + allocation.bytes;
  const uint64_t needed = demand - std::min(demand, usage.capacity);
  Lru& lru = ledger_.evictable(budget);
  if (lru.bytes() < needed) return false;
  const LeaseScan leases = lifetime_.scan();
  std::unordered_set<uint64_t> shielded;
  for (const auto& [connection, shield] : shields_) {
    if (leases.holds(shield.token)) shielded.insert(shield.id);
  }

  std::vector<uint64_t> victims;
  uint64_t bytes = 0;
  size_t next_trial = 0;
  lru.visit_oldest(
      clock_(), [&](uint32_t slot) { return instance_.last_use(slot); },
      [&](uint32_t slot) {
        const uint64_t id = registry_.id_in(slot);
        if (is_leased(leases, id, registry_.entry(id)) || shielded.contains(id)) return true;
        victims.push_back(id);
        bytes += registry_.entry(id).bytes;
        // Empty objects count too.
        if (bytes < needed || bytes + victims.size() < at_least || victims.size() < next_trial) return true;
        // Fragments can make the bytes too few. A trial goes through all the victims, so trials get rarer.
        next_trial = victims.size() + victims.size() / 2;
        return !would_fit_without(allocation, victims);
      });
  if (victims.empty() || !would_fit_without(allocation, victims)) return false;
  for (const uint64_t id : victims) lifetime_.retire(id);
  registry_.change(Counter::kEvictions, static_cast<int64_t>(victims.size()));
  lifetime_.reclaim(lifetime_.scan());  // a reader may have leased one since the last scan
  return true;
}

std::string Space::why_full(const Allocation& allocation, size_t record_bytes) const {
  if (!registry_.has_room(record_bytes)) {
    return text(
        "the registry is at its limit of {} objects or {} of keys and metadata (remove objects, or raise "
        "--capacity)",
        registry_.entries.size(), human_bytes(registry_.record_limit()));
  }
  const Budget budget = placements_.budget(allocation);
  const Usage usage = placements_[allocation.placement].usage(allocation.device);
  const auto bytes_of = [&](const std::unordered_set<uint64_t>& ids) {
    uint64_t bytes = 0;
    for (const uint64_t id : ids) {
      const Allocation other = Allocation::of(registry_.entry(id));
      if (placements_.budget(other) == budget) bytes += other.bytes;
    }
    return bytes;
  };
  const uint64_t capacity = usage.capacity, reserved = usage.reserved;
  const uint64_t drafts = bytes_of(ledger_.writing()), ended = bytes_of(ledger_.ended()),
                 free = capacity - reserved;
  return text(
      "of {}, {} is sealed ({} evictable), {} in drafts, {} ended but still leased, and {} free{} (remove or "
      "release objects, wait with a timeout, or raise {})",
      human_bytes(capacity), human_bytes(reserved - std::min(reserved, drafts + ended)),
      human_bytes(ledger_.evictable(budget).bytes()), human_bytes(drafts), human_bytes(ended),
      human_bytes(free), free >= allocation.bytes ? " in fragments" : "", usage.flag);
}

}  // namespace shmt
