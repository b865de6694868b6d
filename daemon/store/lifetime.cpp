#include "daemon/store/lifetime.hpp"

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"

namespace shmt {
namespace {

// Optional work rests for a multiple of its cost. That is estimated, because a measurement would include the
// times when the daemon did not run.
constexpr uint64_t kTableCostNs = 1000;
constexpr uint64_t kItemCostNs = 100;  // a lease, or an entry that is looked up among them
constexpr uint64_t kLockCostNs = 5;    // the kernel finds a lock by walking the list of all
constexpr uint64_t kSweepRest = 25;
// An ended entry is looked at again after 1, 2, 4 ... rounds, and then left to the sweeps.
constexpr uint64_t kMaxRoundsBetweenLooks = 32;
constexpr size_t kFewEnded = 32;
constexpr uint64_t kGrantLife = 10 * kSecond;

uint64_t expiry_time(uint64_t now, uint64_t ttl_ns) {
  return ttl_ns == 0 ? 0 : now + std::min(ttl_ns, kForever);
}

uint64_t stream_bytes(const RecordView& record, uint64_t rows) {
  const TensorView all = record.tensor(0);
  const auto max_rows = static_cast<uint64_t>(all.shape[0]);
  const uint64_t used = rows < max_rows ? all.nbytes / max_rows * rows : all.nbytes;
  return round_up(all.offset + used, kTensorAlignment);
}

}  // namespace

bool Lifetime::prepare(uint64_t id, Executor::Done done) {
  const State state = registry_.state(id);
  if (state == State::kAborted) fail(SHMT_ABORTED, "the draft was removed before it was written");
  if (state != State::kDraft) return true;
  const bool ready = placements_[registry_.entry(id).placement].prepare(
      id, [this, id, done = std::move(done)](const std::exception_ptr& failure) {
        end_work(id);
        if (failure && registry_.state(id) == State::kDraft) retire(id);
        done(failure);
      });
  if (!ready) begin_work(id);
  return ready;
}

void Lifetime::publish(uint64_t id, std::optional<uint64_t> replaced) {
  Entry& entry = registry_.entry(id);
  placements_[entry.placement].publish(id);
  instance_.losses().forget(entry.key_hash);
  // The new one first, so that the key is never missing.
  entry.replaces = replaced.value_or(0);
  if (entry.kind == Kind::kStream) {
    move(id, State::kOpen);
  } else {
    seal(id);
  }
  if (replaced) retire(*replaced);
  if (registry_.state(id) == State::kSealed) listener_(id);
}

void Lifetime::seal(uint64_t id) {
  Entry& entry = registry_.entry(id);
  if (!entry.follows_writer()) entry.expires_ns = expiry_time(clock_(), entry.ttl_ns);
  move(id, State::kSealed);
}

// The control block, not a request, says whether a stream ended: its writer may have been unable to tell us.
bool Lifetime::seal_if_ended(uint64_t id) {
  if (registry_.state(id) != State::kOpen) return false;
  Entry& entry = registry_.entry(id);
  const uint64_t progress = read_word(instance_.pool(), entry.offset);
  if ((progress & StreamControl::kEnded) == 0) return false;
  entry.rows = progress & ~StreamControl::kEnded;  // readers check it against the shape

  const Allocation memory = Allocation::of(entry);
  if (const uint64_t used = stream_bytes(registry_.record(entry), entry.rows); used < memory.bytes) {
    ledger_.update(id, [&](Entry&) { entry.kept_bytes = used; });
    placements_.shrink(memory, used);
    ledger_.note_freed(placements_.budget(memory), entry.created_ns);
  }
  seal(id);
  listener_(id);
  return true;
}

void Lifetime::expire_in(uint64_t id, uint64_t ttl_ns) {
  ledger_.update(id, [&](Entry& entry) {
    // In this order, the daemon's death in between does not end the object at its writer's deadline.
    entry.expires_ns = expiry_time(clock_(), ttl_ns);
    if (entry.follows_writer()) entry.evictable = 0;
    entry.ttl_ns = 0;
  });
}

void Lifetime::tie(uint64_t id, uint64_t writer) {
  ledger_.update(id, [&](Entry& entry) {
    // In this order, the daemon's death in between leaves no object that would stay for good.
    entry.ttl_ns = kWriterBit | kTiedBit | writer;
    entry.evictable = 0;
    entry.expires_ns = 0;
  });
}

void Lifetime::lose(uint64_t id, Loss loss) {
  instance_.losses().note(registry_.entry(id).key_hash, loss);  // first, so that a miss finds it
  retire(id);
  registry_.change(loss == Loss::kExpired ? Counter::kExpirations : Counter::kEvictions, 1);
}

void Lifetime::retire(uint64_t id, uint64_t ender) {
  Entry& entry = registry_.entry(id);
  entry.ender_ticket = ender;  // also if 0: a daemon may have died just after it noted a taker
  if (registry_.state(id) == State::kSealed || ledger_.grants().contains(id)) return retire_quietly(id);
  // Those who wait for the key go on waiting while it has another writer.
  const bool is_last =
      !registry_.find_id(registry_.record(entry).key(), [&](uint64_t other, State) { return other != id; });
  if (is_last) registry_.note_abort(entry.key_hash);  // first, or a death here would leave them waiting
  move(id, State::kAborted);
  // The empty draft of one who computes a result ends like this once the result is there.
  if (is_last || entry.bytes > 0) registry_.change(Counter::kAborts, 1);
  if (is_last) listener_(id);
}

void Lifetime::revoke_grants(uint64_t age_ns) {
  std::vector<uint64_t> ids;
  std::ranges::copy_if(ledger_.grants(), std::back_inserter(ids), [&, now = clock_()](uint64_t id) {
    return registry_.entry(id).created_ns + age_ns <= now;
  });
  for (const uint64_t id : ids) retire(id);
  reclaim(ids, LeaseCheck::Basis::kCounts);
}

bool Lifetime::is_backing_a_grant() const {
  return std::ranges::any_of(in_work_,
                             [&](uint64_t id) { return registry_.entry(id).writer_ticket == kGrantTicket; });
}

void Lifetime::dissolve(uint64_t id) {
  ledger_.remove(id);
  if (is_live(registry_.state(id))) registry_.set_state(id, State::kRetired);
  registry_.free(id);
}

void Lifetime::move(uint64_t id, State state) {
  ledger_.update(id, [&](Entry&) { registry_.set_state(id, state); });
  if (!is_live(state)) next_looks_.emplace(round_, Look{id, 1});
}

void Lifetime::free(uint64_t id) {
  const Allocation memory = Allocation::of(registry_.entry(id));
  ledger_.note_freed(placements_.budget(memory), registry_.entry(id).created_ns);
  placements_[memory.placement].discard(id);
  tables_.forget_taker(id);
  ledger_.remove(id);
  registry_.free(id);
  placements_.release(memory);
}

bool Lifetime::reclaim(std::span<const uint64_t> ids, LeaseCheck::Basis basis) {
  if (ids.empty()) return true;
  LeaseCheck leases = check_leases(basis);
  bool all = true;
  for (const uint64_t id : ids) {
    if (in_work_.contains(id) || leases.is_leased(id)) {
      all = false;
    } else {
      free(id);
    }
  }
  return all;
}

bool Lifetime::free_if_unleased(uint64_t id, const LeaseCheck& leases) {
  if (!ledger_.ended().contains(id)) return true;
  if (in_work_.contains(id) || leases.may_be_leased(id)) return false;
  free(id);
  return true;
}

void Lifetime::reclaim_recent() {
  if (next_looks_.empty()) return;
  LeaseCheck leases = check_leases(LeaseCheck::Basis::kCounts);
  for (++round_; !next_looks_.empty() && next_looks_.begin()->first <= round_;) {
    const Look look = next_looks_.extract(next_looks_.begin()).mapped();
    if (!free_if_unleased(look.id, leases) && look.rounds_since_last <= kMaxRoundsBetweenLooks)
      next_looks_.emplace(round_ + look.rounds_since_last, Look{look.id, 2 * look.rounds_since_last});
  }
}

void Lifetime::reclaim_for_shortage() {
  revoke_grants();
  if (!needs_sweeps()) return;
  if (clock_() >= next_sweep_ns_) return sweep();
  if (ledger_.ended().size() > kFewEnded) return;
  LeaseCheck leases = check_leases(LeaseCheck::Basis::kCounts);
  for (const uint64_t id : std::vector(ledger_.ended().begin(), ledger_.ended().end()))
    free_if_unleased(id, leases);
}

void Lifetime::beat_and_expire() {
  ++registry_.header().heartbeat;
  for (const uint64_t now = clock_(); ledger_.next_expiry_ns() <= now;) {
    const uint64_t id = ledger_.next_to_expire();
    if (registry_.entry(id).expires_to_evictable()) {
      ledger_.update(id, [](Entry& entry) {
        entry.evictable = 1;
        entry.expires_ns = 0;
      });
    } else {
      lose(id, Loss::kExpired);
    }
  }
}

void Lifetime::attend() {
  if (clock_() >= next_sweep_ns_) return sweep();
  beat_and_expire();
  reclaim_recent();
}

void Lifetime::sweep() {
  tables_.drop_dead();
  registry_.set(Counter::kClients, tables_.size());
  beat_and_expire();
  revoke_grants(kGrantLife);
  uint64_t cost_ns = kTableCostNs * tables_.size() + kItemCostNs * ledger_.grants().size();
  dependents_.count_idle();
  const size_t writers = dependents_.notice_ended_writers();
  if (needs_sweeps()) {
    const LeaseScan leases = tables_.scan();
    cost_ns +=
        cost_ns + kItemCostNs * (leases.all().size() + ledger_.ended().size() + ledger_.writing().size());
    for (const uint64_t id : std::vector(ledger_.ended().begin(), ledger_.ended().end())) {
      if (!in_work_.contains(id) && !tables_.shows_held(leases, id, registry_.entry(id))) free(id);
    }
    abort_abandoned(leases);
  }
  std::erase_if(next_looks_, [&](const auto& look) { return !ledger_.ended().contains(look.second.id); });
  cost_ns += writers * (kTableCostNs + kLockCostNs * writers);
  next_sweep_ns_ = clock_() + kSweepRest * cost_ns;
}

void Lifetime::abort_abandoned(const LeaseScan& leases) {
  std::vector<uint64_t> aborted;
  for (const uint64_t id : std::vector(ledger_.writing().begin(), ledger_.writing().end())) {
    const Entry& entry = registry_.entry(id);
    const bool wanted = entry.writer_table == kDaemonsTable
                            ? in_work_.contains(id)
                            : leases.holds(entry.writer_ticket, entry.writer_table) ||
                                  leases.holds(withdrawn(entry.writer_ticket), entry.writer_table);
    if (wanted || seal_if_ended(id)) continue;
    retire(id);
    aborted.push_back(id);
  }
  // By a new scan, because a follower may have leased one since the last.
  reclaim(aborted, LeaseCheck::Basis::kTables);
}

}  // namespace shmt
