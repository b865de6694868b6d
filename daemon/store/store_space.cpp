// Getting memory back: sweeps, reclaiming and eviction.
#include "daemon/store/store.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {
namespace {

// With many clients a scan is slow, so optional ones wait this many times their cost.
constexpr uint64_t kScanRest = 4;

bool is_leased(const LeaseScan& leases, uint64_t id, const Entry& entry) {
  return leases.holds(id) || leases.holds(entry.writer_token);
}

}  // namespace

LeaseScan Store::scan() {
  const uint64_t start = clock_();
  LeaseScan leases = tables_.scan();
  const uint64_t end = clock_();
  next_cheap_scan_ns_ = end + kScanRest * (end - start);
  return leases;
}

// Every entry in ended_ must have been retired before `leases` was read.
void Store::reclaim(const LeaseScan& leases) {
  std::vector<uint64_t> unleased;
  for (const uint64_t id : ended_) {
    if (!is_leased(leases, id, registry_.entry(id)) && !preparing_.contains(id)) unleased.push_back(id);
  }
  for (const uint64_t id : unleased) {
    const Allocation memory = Allocation::of(registry_.entry(id));
    if (memory.placement == Placement::kNamed) placements_.named().remove(id);
    track(id, -1);
    registry_.free(id);
    placements_.release(memory);
  }
}

void Store::reclaim_if_cheap() {
  if (!ended_.empty() && clock_() >= next_cheap_scan_ns_) reclaim(scan());
}

void Store::sweep() {
  tables_.drop_dead();
  registry_.set(Counter::kClients, tables_.size());
  ++registry_.header().heartbeat;
  for (const uint64_t now = clock_(); next_expiry_ns() <= now;) {
    retire(expiries_.begin()->second);
    registry_.change(Counter::kExpirations, 1);
  }
  if (!needs_sweeps()) return;

  const LeaseScan leases = scan();
  reclaim(leases);
  std::vector<uint64_t> abandoned;
  for (const uint64_t id : writing_) {
    const Entry& entry = registry_.entry(id);
    if (!leases.holds(entry.writer_token, entry.writer_table)) abandoned.push_back(id);
  }
  for (const uint64_t id : abandoned) registry_.state(id) == State::kOpen ? settle_stream(id) : retire(id);
  if (!abandoned.empty()) reclaim(scan());  // a follower may have leased one since the last scan
}

void Store::reserve(Allocation& allocation, size_t record_bytes, std::string_view key) {
  const Budget budget = allocation.budget();
  const uint64_t capacity = placements_.capacity(budget);
  const auto refusal = [&](const std::string& reason) {
    return text("cannot reserve {} for {}: {}", human_bytes(allocation.bytes), quote(key), reason);
  };
  if (allocation.bytes > capacity) {
    throw Error(SHMT_FULL, refusal(text("the whole capacity is {} (raise {})", human_bytes(capacity),
                                        budget == kHostBudget ? "--capacity" : "--cuda-pool")));
  }
  const auto fits = [&] { return registry_.has_room(record_bytes) && placements_.reserve(allocation); };
  reclaim_if_cheap();  // first, because memory that was just freed is still in the cache
  if (fits()) return;
  sweep();
  // The registry may be what is short, so ask for more each time that a round was not enough.
  for (uint64_t at_least = 1; !fits(); at_least = std::min(2 * at_least, kMaxObjectBytes)) {
    if (!evict(allocation, at_least)) throw NoRoom(refusal(why_full(allocation, record_bytes)), allocation);
  }
}

// Evicts objects until `allocation` has room and `at_least` bytes have gone; or none at all, if it would have
// no room anyway.
bool Store::evict(const Allocation& allocation, uint64_t at_least) {
  const Budget budget = allocation.budget();
  const uint64_t demand = placements_.reserved(budget) + allocation.bytes;
  const uint64_t needed = demand - std::min(demand, placements_.capacity(budget));
  Lru& lru = evictable_[budget];
  if (lru.bytes() < needed) return false;
  const LeaseScan leases = scan();
  std::unordered_set<uint64_t> promised;
  for (const auto& [connection, promise] : promises_) {
    if (leases.holds(promise.first)) promised.insert(promise.second);
  }

  std::vector<uint64_t> victims;
  uint64_t bytes = 0;
  size_t next_trial = 0;
  lru.visit_oldest(
      clock_(), [&](uint32_t slot) { return instance_.last_use(slot); },
      [&](uint32_t slot) {
        const uint64_t id = registry_.id_in(slot);
        if (is_leased(leases, id, registry_.entry(id)) || promised.contains(id)) return true;
        victims.push_back(id);
        bytes += registry_.entry(id).bytes;
        // Empty objects count too.
        if (bytes < needed || bytes + victims.size() < at_least || victims.size() < next_trial) return true;
        // Fragments can make the bytes too few. A trial goes through all the victims, so trials get rarer.
        next_trial = victims.size() + victims.size() / 2;
        return !placements_.would_fit_without(allocation, victims);
      });
  if (victims.empty() || !placements_.would_fit_without(allocation, victims)) return false;
  for (const uint64_t id : victims) retire(id);
  registry_.change(Counter::kEvictions, static_cast<int64_t>(victims.size()));
  reclaim(scan());  // a reader may have leased one since the last scan
  return true;
}

std::string Store::why_full(const Allocation& allocation, size_t record_bytes) const {
  if (!registry_.has_room(record_bytes)) {
    return text(
        "the registry is at its limit of {} objects or {} of keys and metadata (remove objects, or raise "
        "--capacity)",
        registry_.entries.size(), human_bytes(registry_.record_limit()));
  }
  const Budget budget = allocation.budget();
  const auto bytes_of = [&](const std::unordered_set<uint64_t>& ids) {
    uint64_t bytes = 0;
    for (const uint64_t id : ids) {
      const Allocation other = Allocation::of(registry_.entry(id));
      if (other.budget() == budget) bytes += other.bytes;
    }
    return bytes;
  };
  const uint64_t capacity = placements_.capacity(budget), reserved = placements_.reserved(budget);
  const uint64_t drafts = bytes_of(writing_), ended = bytes_of(ended_), free = capacity - reserved;
  return text(
      "of {}, {} is sealed ({} evictable), {} in drafts, {} ended but still leased, and {} free{} (remove or "
      "release objects, wait with a timeout, or raise {})",
      human_bytes(capacity), human_bytes(reserved - std::min(reserved, drafts + ended)),
      human_bytes(evictable_.at(budget).bytes()), human_bytes(drafts), human_bytes(ended), human_bytes(free),
      free >= allocation.bytes ? " in fragments" : "", budget == kHostBudget ? "--capacity" : "--cuda-pool");
}

}  // namespace shmt
