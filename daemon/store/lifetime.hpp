// The moves between an entry's states, and when its memory is reused.
//
// Ending an object only hides it. Its memory is reused after a check of the leases that started later and
// found neither its id nor its writer's ticket.
#pragma once

#include <map>
#include <unordered_set>

#include "daemon/registry/lease_check.hpp"
#include "daemon/store/dependents.hpp"
#include "daemon/store/sender.hpp"

namespace shmt {

class Lifetime {
 public:
  Lifetime(const Instance& instance, Registry& registry, Placements& placements, Ledger& ledger,
           LeaseTables& tables, const Clock& clock)
      : instance_(instance),
        registry_(registry),
        placements_(placements),
        ledger_(ledger),
        tables_(tables),
        clock_(clock) {}

  // True if the draft can be written. Otherwise it calls `done` once it can; or, having aborted it, with why
  // not.
  bool prepare(uint64_t id, Executor::Done done);
  // In between, the daemon itself works on the entry: it is not abandoned, and its memory is not reused.
  void begin_work(uint64_t id) { in_work_.insert(id); }
  void end_work(uint64_t id) { in_work_.extract(id); }
  // Hears of each entry that is sealed, and may end it; and of an abort that leaves its key with no writer.
  void listen(std::function<void(uint64_t id)> listener) { listener_ = std::move(listener); }
  // Seals a draft, or opens it if it is a stream, and ends the object that it replaces.
  void publish(uint64_t id, std::optional<uint64_t> replaced);
  // Seals an open stream if its control block says that it has ended. Followers see that before the writer's
  // request comes, so whatever they may then ask of the stream calls this first.
  bool seal_if_ended(uint64_t id);
  void expire_in(uint64_t id, uint64_t ttl_ns);
  void tie(uint64_t id, uint64_t writer);
  // Ends a live entry. `ender` is the ticket of the request that asked for it, if one did.
  void retire(uint64_t id, uint64_t ender = 0);

  // Ends a sealed object that nobody asked to end, and notes why for those who will miss it.
  void lose(uint64_t id, Loss loss);
  // The same as retire(), but those who wait for the key of a draft go on waiting.
  void retire_quietly(uint64_t id) { move(id, State::kRetired); }
  // Takes back the grants that are at least this old, as any object is ended: a writer may be in one.
  void revoke_grants(uint64_t age_ns = 0);
  // Whether the pages of a grant are being backed. If it has been revoked, they come free in a moment.
  bool is_backing_a_grant() const;
  // Frees a grant's entry, but not its memory.
  void dissolve(uint64_t id);

  // Notices deaths, releases and expiries, and frees what it can. Its cost grows with the clients and leases.
  void sweep();
  // The heartbeat and expiries; and a sweep, unless that would take more than a small share of the time.
  void attend();
  // Whether a death or a release, of which nobody would tell, could change something.
  bool needs_sweeps() const { return !ledger_.writing().empty() || !ledger_.ended().empty(); }

  const Dependents& dependents() const { return dependents_; }
  bool any_expired() const { return ledger_.next_expiry_ns() <= clock_(); }

  LeaseCheck check_leases(LeaseCheck::Basis basis) { return {tables_, registry_, basis}; }
  // Frees those of these ended entries that are not leased. Returns whether that was all of them.
  bool reclaim(std::span<const uint64_t> ids, LeaseCheck::Basis basis);
  // Looks at a few entries that ended lately, whatever the number of clients and leases.
  void reclaim_recent();
  // Looks at more of them, before anything is evicted.
  void reclaim_for_shortage();

 private:
  struct Look {
    uint64_t id;
    uint64_t rounds_since_last;
  };

  void seal(uint64_t id);
  void move(uint64_t id, State state);
  void free(uint64_t id);
  void beat_and_expire();
  void abort_abandoned(const LeaseScan& leases);
  // False if it is still there.
  bool free_if_unleased(uint64_t id, const LeaseCheck& leases);

  const Instance& instance_;
  Registry& registry_;
  Placements& placements_;
  Ledger& ledger_;
  LeaseTables& tables_;
  const Clock& clock_;
  Dependents dependents_{instance_, registry_, ledger_, clock_};
  // Their memory stays charged until the backing thread is done with it, which bounds that thread's queue.
  std::unordered_multiset<uint64_t> in_work_;
  std::multimap<uint64_t, Look> next_looks_;  // by the round of reclaim_recent()
  std::function<void(uint64_t)> listener_ = [](uint64_t) {};
  uint64_t round_ = 0;
  uint64_t next_sweep_ns_ = 0;
};

}  // namespace shmt
