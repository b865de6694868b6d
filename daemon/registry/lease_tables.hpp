// The daemon's side of the clients' lease tables. A table's owner lives for as long as its lock is held.
#pragma once

#include <sys/types.h>

#include <map>
#include <set>

#include <unordered_map>
#include "daemon/registry/instance.hpp"
#include "daemon/registry/shm_reserve.hpp"
#include "libshm/format/lease_scan.hpp"

namespace shmt {

class LeaseTables {
 public:
  struct Attachment {
    uint64_t number;
    UniqueFd to_map;
    // Locked already, so that the table lives from its first moment, and dies if the attachment never
    // arrives.
    UniqueFd lock;
  };

  // Opens those that the instance has.
  LeaseTables(const Instance& instance, RegistryHeader& header);

  // With memory for `slots`. Throws Full at the limits on clients.
  Attachment create(pid_t pid, uid_t uid, uint32_t slots);
  void drop_dead();
  size_t size() const { return tables_.size(); }
  // A later daemon would not find such a table, and would reuse what its owner holds.
  bool any_unlinked() const;

  // Once the counts exist. While a table lives whose owner does not count in them, as one that an earlier
  // daemon gave out may not, every count is unknown.
  void find_uncounted();
  // It sees every lease that was taken on an entry before that entry was retired.
  LeaseScan scan() const;

  uint8_t count_of(uint64_t id) const;
  bool holds(uint64_t table, uint64_t ticket) const;
  // What the table has in the slot that the ticket names.
  uint64_t in_slot_of(uint64_t table, uint64_t ticket) const;

  // The ticket of a take that waited keeps its object, since the taker learns the id only after the end. Its
  // table is 0 if an earlier daemon ended it.
  void note_taker(uint64_t id, uint64_t table) { takers_[id] = table; }
  void forget_taker(uint64_t id) { takers_.erase(id); }
  std::optional<uint64_t> taker_of(uint64_t id) const;
  // Whether a scan shows the object as held in any way.
  bool shows_held(const LeaseScan& scan, uint64_t id, const Entry& entry) const;

 private:
  struct Table {
    UniqueFd fd;
    pid_t pid;  // 0 if not known
  };

  bool has_room(pid_t pid) const;
  uint8_t stored_count(uint64_t id) const;
  void distrust_counts(uint64_t number);

  const Instance& instance_;
  RegistryHeader& header_;
  std::map<uint64_t, Table> tables_;
  std::set<uint64_t> uncounted_;
  std::unordered_map<uint64_t, uint64_t> takers_;  // ids and tables
  ShmReserve reserve_{instance_};
};

}  // namespace shmt
