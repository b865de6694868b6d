#include "libshm/lease_table.hpp"

#include "libshm/base/system.hpp"

namespace shmt {

LeaseTable::LeaseTable(ReceivedReply& reply)
    : number_(reply.body.id),
      mapping_(reply.table.get(), Access::kWrite, 0, lease_table_bytes(kMaxLeases)),
      lock_(std::move(reply.table_lock)) {
  grow(kFirstLeaseSlots);
}

void LeaseTable::grow(uint32_t slot_count) {
  if (slot_count > kMaxLeases) {
    fail(SHMT_FULL, "this client holds {} leases, which is the limit (release some objects)", kMaxLeases);
  }
  // The daemon reads up to the end of the file, so a slot is in its view before it is used.
  commit_range(lock_.get(), 0, lease_table_bytes(slot_count));
  inheritable_.resize(slot_count);
  free_.reserve(slot_count);
  for (uint32_t slot = slot_count; slot > slot_count_; --slot) free_.push_back(slot - 1);
  slot_count_ = slot_count;
}

void LeaseTable::inherit(const LeaseTable& parent) {
  grow(parent.slot_count_);
  free_.assign(parent.free_.begin(), parent.free_.end());
  inheritable_ = parent.inheritable_;
  for (uint32_t slot = 0; slot < slot_count_; ++slot) {
    if (inheritable_[slot]) slots()[slot] = parent.slots()[slot].load();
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
