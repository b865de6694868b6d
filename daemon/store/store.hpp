// The requests on objects: what each means, and who may make it. It knows no sockets.
#pragma once

#include "daemon/store/space.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {

struct Sender {
  uid_t uid = 0;
  uint64_t table = 0;
  uint64_t token = 0;
  bool repeated = false;
};

class Store {
 public:
  // Adopts whatever the instance holds; or throws, having changed nothing. `backing` runs its work in order.
  Store(Instance& instance, uint64_t capacity, Executor& backing, Clock clock = now_ns);

  const Registry& registry() const { return registry_; }
  const NamedPlacement& named_segments() const { return placements_.named(); }

  LeaseTables::Attachment attach(pid_t pid, uid_t uid);

  // Makes a draft that belongs to `owner`, or finds what an earlier copy of the request made.
  uint64_t create(const CreateRequest& request, const Sender& sender, uid_t owner);
  // As Lifetime::prepare.
  bool prepare(uint64_t id, Executor::Done done) { return lifetime_.prepare(id, std::move(done)); }
  // Writes a prepared draft and seals it.
  void fill(uint64_t id, std::string_view content, const Sender& sender);
  void seal(const SealRequest& request, const Sender& sender);
  void end(uint64_t id, const Sender& sender);
  void touch(const TouchRequest& request, const Sender& sender);

  // Throws Unsupported if there is no such memory.
  Budget budget(Placement placement, uint8_t device);
  std::optional<uint64_t> sealed_id(std::string_view key) const;
  void abort_draft(std::string_view key);
  // Makes a sealed object not evictable.
  void keep(uint64_t id);
  void shield(uint64_t connection, uint64_t token, uint64_t id) { space_.shield(connection, token, id); }
  void drop_shield(uint64_t connection) { space_.drop_shield(connection); }

  void add_device_pool(uint8_t row, const DevicePool& pool) { placements_.add_device_pool(row, pool); }
  void lose_device_pool(uint8_t row);

  // These are Lifetime's.
  void sweep() { lifetime_.sweep(); }
  bool needs_sweeps() const { return lifetime_.needs_sweeps(); }
  uint64_t next_cheap_scan_ns() const { return lifetime_.next_cheap_scan_ns(); }
  uint64_t next_expiry_ns() const { return ledger_.next_expiry_ns(); }

 private:
  std::optional<uint64_t> earlier_copy(const CreateRequest& request, const Sender& sender);
  void check_wanted(const Sender& sender) const;
  void check_may_change(uint64_t id, const Sender& sender) const;

  Instance& instance_;
  Clock clock_;
  Registry registry_;
  Placements placements_;
  LeaseTables tables_;
  Ledger ledger_{registry_, placements_};
  Lifetime lifetime_{instance_, registry_, placements_, ledger_, tables_, clock_};
  Space space_{instance_, registry_, placements_, ledger_, lifetime_, clock_};
};

}  // namespace shmt
