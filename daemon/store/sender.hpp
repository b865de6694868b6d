// Who a request is from, and what may be done on its behalf.
#pragma once

#include <sys/types.h>

#include "daemon/registry/lease_tables.hpp"

namespace shmt {

// The writer's table of a draft that the daemon writes itself. No client's table has this number.
inline constexpr uint64_t kDaemonsTable = 0;

struct Sender {
  uid_t uid = 0;
  uint64_t table = 0;
  uint64_t ticket = 0;
  bool repeated = false;
  bool is_daemon = false;

  // The daemon itself, making an object that will belong to `owner`.
  static Sender daemon_for(uid_t owner);

  bool wrote(const Entry& entry) const {
    return entry.writer_ticket == ticket && entry.writer_table == table;
  }
  // Throws PermissionDenied.
  void check_may_change(const RegistryView& registry, uint64_t id) const;
  // Throws Aborted. A request can lie in the socket of a stopped daemon long after its sender was told that
  // it failed.
  void check_still_wants(const LeaseTables& tables) const;
  // The same, just before the entry is published or ended. A sender that gives up can then tell from the
  // entry whether that happened: see libshm/session/verdict.hpp.
  void begin_commit(const LeaseTables& tables, Entry& entry) const;
};

}  // namespace shmt
