// The life of objects: who may do what, when one ends, and when its memory is reused. It knows no sockets.
//
// Ending an object only hides it. Its memory is reused after a scan of the lease tables that started later
// and found neither its id nor its writer's token.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "daemon/store/lease_tables.hpp"
#include "daemon/store/lru.hpp"
#include "daemon/store/placements.hpp"
#include "libshm/format/clock.hpp"
#include "libshm/format/error.hpp"
#include "libshm/format/messages.hpp"

namespace shmt {

struct Sender {
  uid_t uid = 0;
  uint64_t table = 0;
  uint64_t token = 0;
  bool repeated = false;
};

// Full, for a request that could succeed later.
class NoRoom : public Error {
 public:
  NoRoom(const std::string& message, const Allocation& wanted)
      : Error(SHMT_FULL, message), allocation(wanted) {}
  Allocation allocation;
};

class Store {
 public:
  using Clock = std::function<uint64_t()>;

  // Adopts whatever the instance holds; or throws, having changed nothing. `backing` runs its work in order.
  Store(Instance& instance, uint64_t capacity, Executor& backing, Clock clock = now_ns);

  Registry& registry() { return registry_; }
  Placements& placements() { return placements_; }
  LeaseTables::Grant attach(pid_t pid, uid_t uid);

  // Makes a draft that belongs to `owner`, or finds what an earlier copy of the request made.
  uint64_t create(const CreateRequest& request, const Sender& sender, uid_t owner);
  // True if the draft can be written. Otherwise it calls `done` once it can; or, having aborted it, with why
  // not.
  bool prepare(uint64_t id, Executor::Done done);
  // Writes a prepared draft and seals it.
  void fill(uint64_t id, std::string_view content, const Sender& sender);
  void seal(const SealRequest& request, const Sender& sender);
  void end(uint64_t id, const Sender& sender);
  void touch(const TouchRequest& request, const Sender& sender);

  std::optional<uint64_t> sealed_id(std::string_view key) const;
  void abort_draft(std::string_view key);
  // Makes a sealed object not evictable.
  void keep(uint64_t id);
  // Shields an object from eviction until the client that is told of it has leased it, and dropped `token`.
  void promise(uint64_t connection, uint64_t token, uint64_t id) { promises_[connection] = {token, id}; }
  void forget_promise(uint64_t connection) { promises_.erase(connection); }
  void lose_device_pool(uint8_t row);

  // Notices deaths, releases and expiries, and frees what it can.
  void sweep();
  // Whether a death or a release, of which nobody would tell, could change something.
  bool needs_sweeps() const { return !writing_.empty() || !ended_.empty(); }
  uint64_t next_expiry_ns() const { return expiries_.empty() ? UINT64_MAX : expiries_.begin()->first; }
  // The earliest time at which another scan keeps scanning to a small share of the daemon's time.
  uint64_t next_cheap_scan_ns() const { return next_cheap_scan_ns_; }

 private:
  // store.cpp
  std::optional<uint64_t> earlier_copy(const CreateRequest& request, const Sender& sender);
  void check_wanted(const Sender& sender) const;
  void check_may_change(uint64_t id, const Sender& sender) const;
  void publish(uint64_t id);
  std::optional<uint64_t> final_rows(uint64_t id) const;
  void settle_stream(uint64_t id);
  void retire(uint64_t id);
  void move(uint64_t id, State state);
  void track(uint64_t id, int sign);

  // store_space.cpp
  void reserve(Allocation& allocation, size_t record_bytes, std::string_view key);
  bool evict(const Allocation& allocation, uint64_t at_least);
  std::string why_full(const Allocation& allocation, size_t record_bytes) const;
  LeaseScan scan();
  void reclaim(const LeaseScan& leases);
  void reclaim_if_cheap();

  // store_recovery.cpp
  void recover(uint64_t capacity);

  Instance& instance_;
  Clock clock_;
  Registry registry_;
  Placements placements_;
  LeaseTables tables_;

  // Indexes by state, all rebuilt from the registry.
  std::unordered_set<uint64_t> writing_;
  std::unordered_set<uint64_t> ended_;
  std::set<std::pair<uint64_t, uint64_t>> expiries_;
  std::map<Budget, Lru> evictable_;

  // Their memory stays charged until the backing thread is done with it, which bounds that thread's queue.
  std::unordered_multiset<uint64_t> preparing_;
  std::unordered_map<uint64_t, std::pair<uint64_t, uint64_t>> promises_;
  uint64_t next_cheap_scan_ns_ = 0;
};

}  // namespace shmt
