#include "daemon/store/space.hpp"

#include "libshm/base/user_text.hpp"

namespace shmt {

void Space::reserve(Allocation& allocation, size_t record_bytes, std::string_view key, Turn turn) {
  const Usage usage = placements_[allocation.placement].usage(allocation.device);
  const auto refusal = [&](const std::string& reason) {
    return text("cannot reserve {} for {}: {}", human_bytes(allocation.bytes), quote(key), reason);
  };
  if (allocation.bytes > usage.capacity) {
    throw Error(SHMT_FULL, refusal(text("the whole capacity is {} (raise {})", human_bytes(usage.capacity),
                                        usage.flag)));
  }
  lifetime_.reclaim_recent();  // first, because memory that was just freed is still in the cache
  if (turn == Turn::kBehindAnother) {
    const uint64_t bytes = lacking(allocation, ledger_.evictable(placements_.budget(allocation)).bytes());
    const std::string held_back =
        "an earlier request is gathering the room that comes free (wait with a timeout)";
    throw NoRoom(refusal(bytes == 0 ? held_back : why_full(allocation, record_bytes)), allocation, bytes);
  }

  Demand demand{allocation, record_bytes};
  if (fits(demand, allocation.is_stayer)) return placements_.reserve(allocation);
  lifetime_.reclaim_for_shortage();
  if (lifetime_.is_backing_a_grant() && !fits(demand, false)) {
    NoRoom for_now(refusal("memory that was set aside for a put is on its way back"), allocation, 0);
    for_now.is_passing = true;
    throw NoRoom(for_now);
  }
  bool found = make_room(demand, LeaseCheck::Basis::kCounts);
  if (!found && turn == Turn::kThorough) {
    lifetime_.sweep();
    found = make_room(demand, LeaseCheck::Basis::kTables);
  }
  if (!found) throw NoRoom(refusal(why_full(allocation, record_bytes)), allocation, demand.lacking);
  placements_.reserve(allocation);
}

bool Space::reserve_if_free(Allocation& allocation, size_t record_bytes) {
  lifetime_.reclaim_recent();
  Demand demand{allocation, record_bytes};
  if (!fits(demand, allocation.is_stayer)) return false;
  placements_.reserve(allocation);
  return true;
}

bool Space::fits(Demand& demand, bool only_among_stayers) {
  demand.allocation.only_among_stayers = only_among_stayers;
  return registry_.has_room(demand.record_bytes) &&
         placements_[demand.allocation.placement].find(demand.allocation);
}

bool Space::make_room(Demand& demand, LeaseCheck::Basis basis) {
  while (!fits(demand, demand.allocation.is_stayer)) {
    const auto plan = plan_room(demand, basis);
    if (!plan) return false;
    for (const uint64_t id : plan->victims) {
      ledger_.evictable(placements_.budget(demand.allocation)).note_evicted(id, registry_.entry(id));
      lifetime_.lose(id, Loss::kEvicted);
    }
    // A reader may have leased a victim since the plan was made, which then needs making again.
    if (lifetime_.reclaim(plan->victims, basis)) {
      demand.allocation = plan->allocation;
      break;
    }
  }
  return true;
}

std::optional<EvictionPlan> Space::plan_room(Demand& demand, LeaseCheck::Basis basis) {
  const Allocation& wanted = demand.allocation;
  EvictionOrder& order = ledger_.evictable(placements_.budget(wanted));
  demand.lacking = lacking(wanted, order.bytes());
  if (demand.lacking > 0) return std::nullopt;

  LeaseCheck leases = lifetime_.check_leases(basis);
  // The shield first: its client leases the object before it drops the ticket.
  EvictionPlanner planner(registry_, placements_, order, demand.record_bytes,
                          [&](uint64_t id) { return !is_shielded(id) && !leases.is_leased(id); });
  auto plan = wanted.is_stayer ? planner.plan_among_stayers(wanted) : std::nullopt;
  if (!plan) plan = fits(demand, false) ? EvictionPlan{wanted} : planner.plan(wanted);
  for (const uint64_t id : planner.refused()) order.note_in_use(id);
  demand.lacking = lacking(wanted, planner.available_bytes());
  return plan;
}

uint64_t Space::lacking(const Allocation& allocation, uint64_t bytes_to_evict) {
  const Usage usage = placements_[allocation.placement].usage(allocation.device);
  const uint64_t demand = usage.reserved + allocation.bytes;
  return demand - std::min(demand, usage.capacity + bytes_to_evict);
}

bool Space::is_shielded(uint64_t id) const {
  const auto [first, end] = shields_.equal_range(id);
  return std::any_of(first, end, [&](const auto& shield) {
    return tables_.holds(shield.second.table, shield.second.ticket);
  });
}

void Space::drop_spent_shields() {
  std::erase_if(shields_, [&](const auto& shield) {
    return !tables_.holds(shield.second.table, shield.second.ticket);
  });
}

std::string Space::why_full(const Allocation& allocation, size_t record_bytes) const {
  const Budget budget = placements_.budget(allocation);
  std::string oldest = lifetime_.dependents().describe_oldest(budget);
  if (!oldest.empty()) oldest.insert(0, "; ");
  if (!registry_.has_room(record_bytes)) {
    return text(
        "the registry is at its limit of {} objects or {} of keys and metadata (remove objects, or raise "
        "--capacity){}",
        registry_.entries.size(), human_bytes(registry_.record_limit()), oldest);
  }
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
      "release objects, wait with a timeout, or raise {}){}",
      human_bytes(capacity), human_bytes(reserved - std::min(reserved, drafts + ended)),
      human_bytes(ledger_.evictable(budget).bytes()), human_bytes(drafts), human_bytes(ended),
      human_bytes(free), free >= allocation.bytes ? " in fragments" : "", usage.flag, oldest);
}

}  // namespace shmt
