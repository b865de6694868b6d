#include "daemon/store/lifetime.hpp"

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"

namespace shmt {
namespace {

// With many clients a scan is slow, so optional ones wait this many times their cost.
constexpr uint64_t kScanRest = 4;

uint64_t expiry_time(uint64_t now, uint64_t ttl_ns) {
  return ttl_ns == 0 ? 0 : now + std::min(ttl_ns, kForever);
}

}  // namespace

bool Lifetime::prepare(uint64_t id, Executor::Done done) {
  const State state = registry_.state(id);
  if (state == State::kAborted) fail(SHMT_ABORTED, "the draft was removed before it was written");
  if (state != State::kDraft) return true;
  const bool ready = placements_[registry_.entry(id).placement].prepare(
      id, [this, id, done = std::move(done)](const std::exception_ptr& failure) {
        preparing_.extract(id);
        if (failure && registry_.state(id) == State::kDraft) retire(id);
        done(failure);
      });
  if (!ready) preparing_.insert(id);
  return ready;
}

void Lifetime::publish(uint64_t id) {
  const Entry& entry = registry_.entry(id);
  placements_[entry.placement].publish(id);
  if (entry.kind == Kind::kStream) {
    move(id, State::kOpen);
  } else {
    seal(id);
  }
}

void Lifetime::seal(uint64_t id) {
  Entry& entry = registry_.entry(id);
  entry.expires_ns = expiry_time(clock_(), entry.ttl_ns);
  move(id, State::kSealed);
}

// The control block, not a request, says whether a stream ended: its writer may have been unable to tell us.
bool Lifetime::seal_if_ended(uint64_t id) {
  Entry& entry = registry_.entry(id);
  uint64_t progress = 0;
  read_at(instance_.pool(), std::as_writable_bytes(std::span(&progress, 1)), entry.offset);
  if ((progress & StreamControl::kEnded) == 0) return false;
  entry.rows = progress & ~StreamControl::kEnded;  // readers check it against the shape
  seal(id);
  return true;
}

void Lifetime::expire_in(uint64_t id, uint64_t ttl_ns) {
  ledger_.update(id, [&](Entry& entry) { entry.expires_ns = expiry_time(clock_(), ttl_ns); });
}

void Lifetime::retire(uint64_t id, uint64_t ender) {
  registry_.entry(id).ender_token = ender;  // also if 0: a daemon may have died just after it noted a taker
  move(id, registry_.state(id) == State::kSealed ? State::kRetired : State::kAborted);
}

void Lifetime::move(uint64_t id, State state) {
  ledger_.update(id, [&](Entry&) { registry_.set_state(id, state); });
  if (state == State::kAborted) registry_.change(Counter::kAborts, 1);
}

LeaseScan Lifetime::scan() {
  const uint64_t start = clock_();
  LeaseScan leases = tables_.scan();
  const uint64_t end = clock_();
  next_cheap_scan_ns_ = end + kScanRest * (end - start);
  return leases;
}

void Lifetime::reclaim(const LeaseScan& leases) {
  std::vector<uint64_t> unleased;
  for (const uint64_t id : ledger_.ended()) {
    if (!is_leased(leases, id, registry_.entry(id)) && !preparing_.contains(id)) unleased.push_back(id);
  }
  for (const uint64_t id : unleased) {
    const Allocation memory = Allocation::of(registry_.entry(id));
    placements_[memory.placement].discard(id);
    ledger_.remove(id);
    registry_.free(id);
    placements_.release(memory);
  }
}

void Lifetime::reclaim_if_cheap() {
  if (!ledger_.ended().empty() && clock_() >= next_cheap_scan_ns_) reclaim(scan());
}

void Lifetime::sweep() {
  tables_.drop_dead();
  registry_.set(Counter::kClients, tables_.size());
  ++registry_.header().heartbeat;
  for (const uint64_t now = clock_(); ledger_.next_expiry_ns() <= now;) {
    retire(ledger_.next_to_expire());
    registry_.change(Counter::kExpirations, 1);
  }
  if (!needs_sweeps()) return;

  const LeaseScan leases = scan();
  reclaim(leases);
  std::vector<uint64_t> abandoned;
  for (const uint64_t id : ledger_.writing()) {
    const Entry& entry = registry_.entry(id);
    if (!leases.holds(entry.writer_token, entry.writer_table)) abandoned.push_back(id);
  }
  for (const uint64_t id : abandoned) {
    if (registry_.state(id) != State::kOpen || !seal_if_ended(id)) retire(id);
  }
  if (!abandoned.empty()) reclaim(scan());  // a follower may have leased one since the last scan
}

}  // namespace shmt
