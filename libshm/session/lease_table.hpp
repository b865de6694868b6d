// A client's side of its lease table. Not thread-safe.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "libshm/format/lease_count.hpp"
#include "libshm/format/segment.hpp"
#include "libshm/session/channel.hpp"

namespace shmt {

// The instance's lease counts.
class LeaseCounts {
 public:
  LeaseCounts(const std::string& name, uint32_t entries);

  uint64_t inode() const { return inode_; }
  void change(uint64_t id, int by) const noexcept {
    if ((id & kTicketBit) == 0)
      change_count(reinterpret_cast<std::atomic<uint64_t>*>(words_.data())[slot_of(id)], id, by);
  }

 private:
  Mapping words_;
  uint64_t inode_ = 0;
};

class LeaseTable {
 public:
  // Takes the descriptors of the answer to an attach.
  LeaseTable(ReceivedReply& reply, const LeaseCounts& counts);

  uint64_t number() const { return number_; }
  uint32_t slot_count() const { return static_cast<uint32_t>(held_.size()); }
  bool has_inheritable() const { return std::ranges::any_of(held_, &Held::id); }

  // Throws Full at the limit of leases.
  uint32_t take_slot() {
    if (std::atomic_ref(header().dropped).load(std::memory_order_relaxed) != 0) fail_dropped();
    if (free_.empty()) grow(slot_count() * 2);
    const uint32_t slot = free_.back();
    free_.pop_back();
    return slot;
  }
  void hold_id(uint32_t slot, uint64_t id) noexcept {
    slots()[slot].store(id, std::memory_order_relaxed);
    counts_.change(id, 1);
    held_[slot] = {id, true};
  }
  // The child of a fork gets no ticket, because it could never release that of another thread's call.
  void hold_ticket(uint32_t slot, uint64_t ticket) noexcept {
    slots()[slot].store(ticket, std::memory_order_relaxed);
  }
  // Has such a child get a lease on the ticket's draft instead.
  void pass_on_as(uint32_t slot, uint64_t id) { held_[slot].id = id; }
  void release(uint32_t slot) noexcept {
    if (held_[slot].counted) counts_.change(held_[slot].id, -1);
    slots()[slot].store(0, std::memory_order_release);
    held_[slot] = {};
    free_.push_back(slot);
  }

  // Makes this new table the twin of `parent`, for the child of the fork that is about to happen.
  void inherit(const LeaseTable& parent);
  // In that child: shows its own pid, if the daemon sees this PID namespace's numbers.
  void rename(pid_t parent) noexcept;

 private:
  struct Held {
    uint64_t id = 0;  // what a child gets in this slot
    bool counted = false;
  };

  std::atomic<uint64_t>* slots() const {
    return reinterpret_cast<std::atomic<uint64_t>*>(mapping_.data() + sizeof(LeaseTableHeader));
  }
  LeaseTableHeader& header() const { return *reinterpret_cast<LeaseTableHeader*>(mapping_.data()); }
  [[noreturn]] static void fail_dropped();
  void grow(uint32_t slots_wanted);

  uint64_t number_;
  const LeaseCounts& counts_;
  Mapping mapping_;
  ProcessFd lock_;  // another open file than the mapped one, which would keep the lock alive in a child
  std::vector<uint32_t> free_;
  std::vector<Held> held_;
};

}  // namespace shmt
