#include "daemon/store/sender.hpp"

#include <unistd.h>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {

Sender Sender::daemon_for(uid_t owner) {
  return {.uid = owner, .table = kDaemonsTable, .ticket = kTicketBit | random_u64(), .is_daemon = true};
}

void Sender::check_may_change(const RegistryView& registry, uint64_t id) const {
  const Entry& entry = registry.entry(id);
  if (uid == entry.owner_uid || uid == 0 || uid == geteuid()) return;
  // Any member may run the gateway, which removes the receipts of all.
  if (registry.record(entry).key().starts_with(kReceiptPrefix)) return;
  fail(SHMT_PERMISSION_DENIED,
       "object {} belongs to user {}; only that user, the daemon's or root may change it",
       quote(registry.record(entry).key()), entry.owner_uid);
}

void Sender::check_still_wants(const LeaseTables& tables) const {
  if (!is_daemon && !tables.holds(table, ticket)) fail(SHMT_ABORTED, "the request's sender has withdrawn it");
}

// The note comes before the check, so that a sender who withdraws its ticket sees the note or is seen.
void Sender::begin_commit(const LeaseTables& tables, Entry& entry) const {
  entry.ender_ticket = ticket;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  try {
    check_still_wants(tables);
  } catch (const Error&) {
    entry.ender_ticket = 0;
    throw;
  }
}

}  // namespace shmt
