// The moves between an entry's states, and when its memory is reused.
//
// Ending an object only hides it. Its memory is reused after a scan of the lease tables that started later
// and found neither its id nor its writer's token.
#pragma once

#include "daemon/store/lease_tables.hpp"
#include "daemon/store/ledger.hpp"
#include "libshm/base/clock.hpp"

namespace shmt {

using Clock = std::function<uint64_t()>;

inline bool is_leased(const LeaseScan& leases, uint64_t id, const Entry& entry) {
  return leases.holds(id) || leases.holds(entry.writer_token);
}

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
  // Seals a draft, or opens it if it is a stream.
  void publish(uint64_t id);
  // Seals an open stream if its control block says that it has ended.
  bool seal_if_ended(uint64_t id);
  void expire_in(uint64_t id, uint64_t ttl_ns);
  // Ends a live entry. `ender` is the token of the request that asked for it, if one did.
  void retire(uint64_t id, uint64_t ender = 0);

  // Notices deaths, releases and expiries, and frees what it can.
  void sweep();
  // Whether a death or a release, of which nobody would tell, could change something.
  bool needs_sweeps() const { return !ledger_.writing().empty() || !ledger_.ended().empty(); }
  LeaseScan scan();
  // Every ended entry must have been retired before `leases` was read.
  void reclaim(const LeaseScan& leases);
  void reclaim_if_cheap();
  // The earliest time at which another scan keeps scanning to a small share of the daemon's time.
  uint64_t next_cheap_scan_ns() const { return next_cheap_scan_ns_; }

 private:
  void seal(uint64_t id);
  void move(uint64_t id, State state);

  const Instance& instance_;
  Registry& registry_;
  Placements& placements_;
  Ledger& ledger_;
  LeaseTables& tables_;
  const Clock& clock_;

  // Their memory stays charged until the backing thread is done with it, which bounds that thread's queue.
  std::unordered_multiset<uint64_t> preparing_;
  uint64_t next_cheap_scan_ns_ = 0;
};

}  // namespace shmt
