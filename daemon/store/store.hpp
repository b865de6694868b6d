// The requests on objects: what each means, and who may make it. It knows no sockets.
#pragma once

#include "daemon/store/admission.hpp"
#include "daemon/store/reservations.hpp"

namespace shmt {

class Store {
 public:
  // Adopts whatever the instance holds; or throws, having changed nothing. `backing` runs its work in order.
  Store(Instance& instance, uint64_t capacity, Executor& backing, Clock clock = now_ns,
        Eviction eviction = Eviction::kAuto);

  const Registry& registry() const { return registry_; }
  const SegmentNames& names() const { return instance_.names(); }
  const NamedPlacement& named_segments() const { return placements_.named(); }

  LeaseTables::Attachment attach(pid_t pid, uid_t uid, uint32_t slots = 0);
  bool any_table_unlinked() const { return tables_.any_unlinked(); }
  // As of the last sweep.
  bool has_clients() const { return tables_.size() > 0; }
  bool holds_kept_objects() const { return ledger_.any_kept(); }
  Admission& admission() { return admission_; }

  Reservations& reservations() { return reservations_; }
  // Into a prepared draft in the pool.
  void write(uint64_t id, std::string_view bytes);

  void end(uint64_t id, const Sender& sender, bool even_if_claimed = false);
  // Ends a sealed object for a taker that has no lease on it, and whose ticket keeps it from now on.
  void hand_over(uint64_t id, const Sender& taker);
  // What an earlier copy of the request was handed.
  std::optional<uint64_t> handed_to(const Sender& taker) const;
  void claim(const ClaimRequest& request, const Sender& sender);
  // As Lifetime::listen.
  void listen(std::function<void(uint64_t id)> listener) { lifetime_.listen(std::move(listener)); }
  // Aborts the key's drafts, and leaves the reason for those who wait for it.
  void fail_key(const FailRequest& request, const Sender& sender);
  void touch(const TouchRequest& request, const Sender& sender);
  void tie(const TieRequest& request, const Sender& sender);

  // Throws Unsupported if there is no such memory.
  Budget budget(Place place);
  Usage usage(Place place) { return placements_[place.placement].usage(place.device); }
  // As HostMemory::back_ahead.
  bool back_ahead(uint64_t bytes, const Executor::Done& done) { return placements_.back_ahead(bytes, done); }
  std::optional<uint64_t> sealed_id(std::string_view key) const;
  // See Lifetime::seal_if_ended.
  void seal_if_ended(std::string_view key);
  // Makes a sealed object not evictable.
  void keep(uint64_t id);
  void shield(uint64_t id, uint64_t table, uint64_t ticket) { space_.shield(id, table, ticket); }

  void add_device_pool(uint8_t row, const DevicePool& pool) { placements_.add_device_pool(row, pool); }
  void lose_device_pool(uint8_t row);

  // These are Lifetime's.
  void sweep() { lifetime_.sweep(); }
  void attend();
  // Sweeps, and takes every grant back, so that the counters show only objects. Then, or later, calls `done`.
  void settle_counters(const std::function<void()>& done);
  bool needs_sweeps() const { return lifetime_.needs_sweeps(); }
  const Dependents& dependents() const { return lifetime_.dependents(); }
  uint64_t next_expiry_ns() const { return ledger_.next_expiry_ns(); }

 private:
  void check_may_set_lifetime(uint64_t id, const Sender& sender);

  Instance& instance_;
  Executor& backing_;
  Clock clock_;
  Registry registry_;
  Placements placements_;
  LeaseTables tables_;
  Ledger ledger_;
  Lifetime lifetime_{instance_, registry_, placements_, ledger_, tables_, clock_};
  Space space_{registry_, placements_, ledger_, lifetime_, tables_};
  Reservations reservations_{registry_, placements_, ledger_, lifetime_, space_, tables_, clock_};
  Admission admission_{registry_, ledger_, clock_};
};

}  // namespace shmt
