#include "libshm/session/lease_table.hpp"

#include "libshm/base/system.hpp"

namespace shmt {

static_assert(kMaxLeases == 1U << kTicketSlotBits);

LeaseCounts::LeaseCounts(const std::string& name, uint32_t entries) {
  const UniqueFd segment = open_segment(name, Access::kWrite);
  words_ = Mapping(segment.get(), Access::kWrite, 0, entries * sizeof(uint64_t));
  inode_ = file_status(segment.get()).st_ino;
}

LeaseTable::LeaseTable(ReceivedReply& reply, const LeaseCounts& counts)
    : number_(reply.body.id),
      counts_(counts),
      mapping_(reply.fd.get(), Access::kWrite, 0, lease_table_bytes(kMaxLeases)),
      lock_(std::move(reply.table_lock)) {
  if (header().counted_in != counts.inode())
    fail(SHMT_UNAVAILABLE, "the daemon's lease counts have been deleted");
  grow(kFirstLeaseSlots);
}

void LeaseTable::grow(uint32_t slots_wanted) {
  if (slots_wanted > kMaxLeases) {
    fail(SHMT_FULL, "this client holds {} leases, which is the limit (release some objects)", kMaxLeases);
  }
  // The daemon reads up to the end of the file, so a slot is in its view before it is used.
  commit_range(lock_.get(), 0, lease_table_bytes(slots_wanted));
  const uint32_t before = slot_count();
  free_.reserve(slots_wanted);
  held_.resize(slots_wanted);
  for (uint32_t slot = slots_wanted; slot > before; --slot) free_.push_back(slot - 1);
}

void LeaseTable::inherit(const LeaseTable& parent) {
  grow(parent.slot_count());
  free_.assign(parent.free_.begin(), parent.free_.end());
  for (uint32_t slot = 0; slot < slot_count(); ++slot) {
    if (const uint64_t id = parent.held_[slot].id; id != 0) hold_id(slot, id);
  }
  lock_.keep_in_next_child();
}

void LeaseTable::rename(pid_t parent) noexcept {
  if (header().pid == static_cast<uint32_t>(parent)) header().pid = static_cast<uint32_t>(getpid());
}

void LeaseTable::fail_dropped() {
  fail(SHMT_UNAVAILABLE,
       "something in this process closed the client's descriptors, and so ended its leases");
}

}  // namespace shmt
