// The daemon's side of the clients' lease tables. A table's owner lives for as long as its lock is held.
#pragma once

#include <map>

#include "daemon/store/instance.hpp"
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

  // Throws Full at the limits on clients.
  Attachment create(pid_t pid, uid_t uid);
  void drop_dead();
  size_t size() const { return tables_.size(); }

  // Sees every lease that was taken on an entry before that entry was retired.
  LeaseScan scan() const;
  bool holds(uint64_t table, uint64_t token) const;

 private:
  struct Table {
    UniqueFd fd;
    pid_t pid;  // 0 if not known
  };

  bool has_room(pid_t pid) const;

  const Instance& instance_;
  RegistryHeader& header_;
  std::map<uint64_t, Table> tables_;
};

}  // namespace shmt
