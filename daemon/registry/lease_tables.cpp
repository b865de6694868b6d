#include "daemon/registry/lease_tables.hpp"

#include <algorithm>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/lease_count.hpp"

namespace shmt {
namespace {

// The owner may be alive and have closed descriptors that were not its own. It must not lease here again.
void warn_owner(const std::string& table) {
  try {
    write_at(open_segment(table, Access::kWrite).get(), "\1", offsetof(LeaseTableHeader, dropped));
  } catch (const Error&) {
    // Nearly always there is nobody to warn, so this must not keep memory from being freed.
  }
}

}  // namespace

LeaseTables::LeaseTables(const Instance& instance, RegistryHeader& header)
    : instance_(instance), header_(header) {
  const std::string prefix = instance.names().lease_tables();
  for (const std::string& name : instance.list(prefix)) {
    if (const auto number = number_after(name, prefix))
      tables_.emplace(*number, Table{open_segment(name, Access::kRead), 0});
  }
}

void LeaseTables::find_uncounted() {
  const uint64_t counts = file_status(instance_.counts()).st_ino;
  for (const auto& [number, table] : tables_) {
    if (read_word(table.fd.get(), offsetof(LeaseTableHeader, counted_in)) != counts)
      uncounted_.insert(number);
  }
}

bool LeaseTables::has_room(pid_t pid) const {
  if (tables_.size() < kMaxClientsPerProcess) return true;
  const size_t own =
      std::ranges::count_if(tables_, [&](const auto& table) { return table.second.pid == pid; });
  return tables_.size() < kMaxClients && (pid == 0 || own < kMaxClientsPerProcess);
}

LeaseTables::Attachment LeaseTables::create(pid_t pid, uid_t uid, uint32_t slots) {
  if (!has_room(pid)) drop_dead();
  if (!has_room(pid)) {
    fail(SHMT_FULL, "the daemon has {} clients; the limits are {} in all and {} for one process",
         tables_.size(), kMaxClients, kMaxClientsPerProcess);
  }
  // Rising, as scans need, but by steps that an outsider cannot foresee and so cannot take the name.
  const uint64_t number = header_.last_lease_table += 1 + random_u64() % (1 << 20);
  const std::string name = instance_.names().lease_table(number);
  try {
    Attachment attachment{number, instance_.create(name, Access::kRead), open_segment(name, Access::kWrite)};
    if (!try_lock(attachment.lock.get()))
      fail(SHMT_UNAVAILABLE, "another program has locked a new lease table");
    reserve_.commit(attachment.to_map.get(),
                    lease_table_bytes(std::clamp(slots, kFirstLeaseSlots, kMaxLeases)));
    const LeaseTableHeader owner{
        .pid = static_cast<uint32_t>(pid), .uid = uid, .counted_in = file_status(instance_.counts()).st_ino};
    write_at(attachment.to_map.get(), {reinterpret_cast<const char*>(&owner), sizeof owner}, 0);
    tables_.emplace(number, Table{open_segment(name, Access::kRead), pid});
    return attachment;
  } catch (...) {
    remove_segment(name);
    throw;
  }
}

void LeaseTables::drop_dead() {
  std::erase_if(tables_, [&](const auto& table) {
    if (is_locked(table.second.fd.get())) return false;
    const std::string name = instance_.names().lease_table(table.first);
    warn_owner(name);
    distrust_counts(table.first);
    remove_segment(name);
    uncounted_.erase(table.first);
    return true;
  });
  reserve_.refill();
}

// The owner may have died before or after it counted an id, so its counts cannot be taken back.
void LeaseTables::distrust_counts(uint64_t number) {
  LeaseScan left;
  left.add_table(number, tables_.at(number).fd.get());
  for (const auto& [value, table] : left.all()) {
    if ((value & kTicketBit) != 0 || stored_count(value) == kUnknownCount) continue;
    write_at(instance_.counts(), {reinterpret_cast<const char*>(&kUnknownCount), 1},
             slot_of(value) * sizeof value);
  }
}

bool LeaseTables::any_unlinked() const {
  return std::ranges::any_of(tables_, [](const auto& table) {
    return file_status(table.second.fd.get()).st_nlink == 0 && is_locked(table.second.fd.get());
  });
}

LeaseScan LeaseTables::scan() const {
  std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the one in a client's Lease
  LeaseScan scan;
  for (const auto& [number, table] : tables_) scan.add_table(number, table.fd.get());
  scan.sort();
  return scan;
}

uint8_t LeaseTables::count_of(uint64_t id) const {
  return uncounted_.empty() ? stored_count(id) : kUnknownCount;
}

uint8_t LeaseTables::stored_count(uint64_t id) const {
  return count_in(read_word(instance_.counts(), slot_of(id) * sizeof id), id);
}

uint64_t LeaseTables::in_slot_of(uint64_t table, uint64_t ticket) const {
  const auto found = tables_.find(table);
  return found == tables_.end() ? 0
                                : read_word(found->second.fd.get(), lease_table_bytes(table_slot_of(ticket)));
}

std::optional<uint64_t> LeaseTables::taker_of(uint64_t id) const {
  const auto found = takers_.find(id);
  return found == takers_.end() ? std::nullopt : std::optional(found->second);
}

bool LeaseTables::shows_held(const LeaseScan& scan, uint64_t id, const Entry& entry) const {
  const auto holds_ticket = [&](uint64_t ticket) {
    return scan.holds(ticket) || scan.holds(withdrawn(ticket));
  };
  return scan.holds(id) || holds_ticket(entry.writer_ticket) ||
         (takers_.contains(id) && holds_ticket(entry.ender_ticket));
}

bool LeaseTables::holds(uint64_t table, uint64_t ticket) const {
  return (ticket & kTicketBit) != 0 && in_slot_of(table, ticket) == ticket;
}

}  // namespace shmt
