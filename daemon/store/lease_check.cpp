#include "daemon/store/lease_check.hpp"

#include "libshm/format/lease_count.hpp"

namespace shmt {

LeaseCheck::LeaseCheck(LeaseTables& tables, const RegistryView& registry, Basis basis)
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
  return all_tables().holds_object(id, registry_.entry(id).writer_token);
}

// The writer's token before the count: a writer counts its draft for a child before it may drop the token.
bool LeaseCheck::may_be_leased(uint64_t id) {
  const Entry& entry = registry_.entry(id);
  if (!uncounted_) uncounted_ = tables_.scan_uncounted();
  return uncounted_->holds_object(id, entry.writer_token) || writer_holds(entry) || tables_.count_of(id) != 0;
}

bool LeaseCheck::writer_holds(const Entry& entry) const {
  const uint64_t value = tables_.in_slot_of(entry.writer_table, entry.writer_token);
  return value == entry.writer_token || value == withdrawn(entry.writer_token);
}

}  // namespace shmt
