#include "daemon/store/ledger.hpp"

namespace shmt {

void Ledger::add(uint64_t id) {
  const Entry& entry = registry_.entry(id);
  const Allocation memory = Allocation::of(entry);
  const State state = registry_.state(id);
  count(entry, 1);
  if (state == State::kSealed) {
    if (entry.expires_ns != 0) expiries_.emplace(entry.expires_ns, id);
    if (const auto dependent = as_dependent(id)) dependents_.insert(*dependent);
    if (entry.evictable != 0)
      evictable(placements_.budget(memory)).add(id, entry, placements_[memory.placement].has_offsets());
  } else if (is_live(state)) {
    (entry.writer_ticket == kGrantTicket ? grants_ : writing_).insert(id);
  } else {
    ended_.insert(id);
  }
}

void Ledger::remove(uint64_t id) {
  const Entry& entry = registry_.entry(id);
  const Allocation memory = Allocation::of(entry);
  const State state = registry_.state(id);
  count(entry, -1);
  if (state == State::kSealed) {
    expiries_.erase({entry.expires_ns, id});
    if (const auto dependent = as_dependent(id)) dependents_.erase(*dependent);
    if (entry.evictable != 0) evictable(placements_.budget(memory)).remove(id, entry);
  } else if (is_live(state)) {
    (entry.writer_ticket == kGrantTicket ? grants_ : writing_).erase(id);
  } else {
    ended_.erase(id);
  }
}

std::optional<Ledger::Dependent> Ledger::as_dependent(uint64_t id) const {
  const Entry& entry = registry_.entry(id);
  if (!entry.follows_writer() || entry.evictable != 0) return std::nullopt;
  return Dependent{entry.expires_ns != 0 ? 0 : entry.ttl_ns & kMaxWriter,
                   placements_.budget(Allocation::of(entry)), entry.created_ns, id};
}

void Ledger::note_freed(Budget budget, uint64_t created_ns) {
  uint64_t& oldest = oldest_freed_ns_.try_emplace(budget, created_ns).first->second;
  oldest = std::min(oldest, created_ns);
}

std::optional<uint64_t> Ledger::take_oldest_freed(Budget budget) {
  const auto oldest = oldest_freed_ns_.extract(budget);
  return oldest ? std::optional(oldest.mapped()) : std::nullopt;
}

void Ledger::count(const Entry& entry, int64_t objects) {
  const Allocation memory = Allocation::of(entry);
  const int64_t bytes =
      placements_.budget(memory) == kHostBudget ? objects * static_cast<int64_t>(memory.bytes) : 0;
  const State state = entry.tag.load().state();
  if (state == State::kSealed) {
    registry_.change(Counter::kObjects, objects);
    registry_.change(Counter::kSealedBytes, bytes);
    if (entry.evictable != 0) registry_.change(Counter::kEvictableBytes, bytes);
    if (entry.evictable == 0) sealed_and_kept_ += objects;
  } else if (is_live(state)) {
    registry_.change(Counter::kDrafts, objects);
    registry_.change(Counter::kDraftBytes, bytes);
  } else {
    registry_.change(Counter::kEndedObjects, objects);
    registry_.change(Counter::kEndedBytes, bytes);
  }
}

}  // namespace shmt
