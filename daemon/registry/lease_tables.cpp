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
    if (const auto number = number_after(name, prefix)) add(*number, name, 0);
  }
}

void LeaseTables::add(uint64_t number, const std::string& name, pid_t pid) {
  tables_.emplace(number, Table{open_segment(name, Access::kRead), pid});
  uncounted_.insert(number);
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
    const LeaseTableHeader owner{static_cast<uint32_t>(pid), uid};
    write_at(attachment.to_map.get(), {reinterpret_cast<const char*>(&owner), sizeof owner}, 0);
    add(number, name, pid);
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
  if (left.add_table(number, tables_.at(number).fd.get()).counted_in == 0) return;
  for (const auto& [value, table] : left.all()) {
    if ((value & kTicketBit) != 0 || count_of(value) == kUnknownCount) continue;
    write_at(instance_.counts(), {reinterpret_cast<const char*>(&kUnknownCount), 1},
             slot_of(value) * sizeof value);
  }
}

bool LeaseTables::any_unlinked() const {
  return std::ranges::any_of(tables_, [](const auto& table) {
    return file_status(table.second.fd.get()).st_nlink == 0 && is_locked(table.second.fd.get());
  });
}

void LeaseTables::read(uint64_t number, LeaseScan& scan) {
  const uint64_t counted_in = scan.add_table(number, tables_.at(number).fd.get()).counted_in;
  if (counted_in != 0 && !is_counted(number) && counted_in == file_status(instance_.counts()).st_ino)
    uncounted_.erase(number);
}

LeaseScan LeaseTables::scan() {
  std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the one in a client's Lease
  LeaseScan scan;
  for (const auto& [number, table] : tables_) read(number, scan);
  scan.sort();
  return scan;
}

LeaseScan LeaseTables::scan_uncounted() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  LeaseScan scan;
  for (const uint64_t number : std::vector(uncounted_.begin(), uncounted_.end())) read(number, scan);
  scan.sort();
  return scan;
}

uint8_t LeaseTables::count_of(uint64_t id) const {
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
  if ((ticket & kTicketBit) == 0) return false;
  if (in_slot_of(table, ticket) == ticket) return true;
  if (is_counted(table)) return false;
  LeaseScan scan;
  scan.add_table(table, tables_.at(table).fd.get());
  return std::ranges::count(scan.all(), ticket, &LeaseScan::Held::value) > 0;
}

}  // namespace shmt
