#include "daemon/store/lease_tables.hpp"

#include <algorithm>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"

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
    if (const auto number = number_after(name, prefix)) {
      tables_.emplace(*number, Table{open_segment(name, Access::kRead), 0});
    }
  }
}

bool LeaseTables::has_room(pid_t pid) const {
  if (tables_.size() < kMaxClientsPerProcess) return true;
  const size_t own =
      std::ranges::count_if(tables_, [&](const auto& table) { return table.second.pid == pid; });
  return tables_.size() < kMaxClients && (pid == 0 || own < kMaxClientsPerProcess);
}

LeaseTables::Attachment LeaseTables::create(pid_t pid, uid_t uid) {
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
    const LeaseTableHeader owner{static_cast<uint32_t>(pid), uid};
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
    remove_segment(name);
    return true;
  });
}

LeaseScan LeaseTables::scan() const {
  std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the one in a client's Lease
  LeaseScan scan;
  for (const auto& [number, table] : tables_) scan.add_table(number, table.fd.get());
  scan.sort();
  return scan;
}

bool LeaseTables::holds(uint64_t table, uint64_t token) const {
  const auto found = tables_.find(table);
  if (found == tables_.end()) return false;
  LeaseScan scan;
  scan.add_table(table, found->second.fd.get());
  return std::ranges::count(scan.all(), token, &LeaseScan::Held::value) > 0;
}

}  // namespace shmt
