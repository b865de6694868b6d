#include "daemon/registry/lease_check.hpp"

#include "libshm/format/lease_count.hpp"

namespace shmt {

LeaseCheck::LeaseCheck(const LeaseTables& tables, const RegistryView& registry, Basis basis)
    : tables_(tables), registry_(registry) {
  std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the one in a client's Lease
  if (basis == Basis::kTables) all_tables();
}

const LeaseScan& LeaseCheck::all_tables() {
  if (!all_) all_ = tables_.scan();
  return *all_;
}

bool LeaseCheck::is_leased(uint64_t id) {
  if (!all_ && !may_be_leased(id)) return false;
  if (!all_ && tables_.count_of(id) != kUnknownCount) return true;
  return tables_.shows_held(all_tables(), id, registry_.entry(id));
}

// The tickets are read before the count, since a holder that forks counts the object before it may drop its
// ticket.
bool LeaseCheck::may_be_leased(uint64_t id) const {
  const Entry& entry = registry_.entry(id);
  if (is_in_slot(entry.writer_table, entry.writer_ticket)) return true;
  const auto taker = tables_.taker_of(id);
  return (taker && (*taker == 0 || is_in_slot(*taker, entry.ender_ticket))) || tables_.count_of(id) != 0;
}

bool LeaseCheck::is_in_slot(uint64_t table, uint64_t ticket) const {
  const uint64_t value = tables_.in_slot_of(table, ticket);
  return value == ticket || value == withdrawn(ticket);
}

}  // namespace shmt
