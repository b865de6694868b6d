// A client's side of its lease table. Not thread-safe.
#pragma once

#include <algorithm>
#include <vector>

#include "libshm/channel.hpp"
#include "libshm/format/segment.hpp"

namespace shmt {

class LeaseTable {
 public:
  // Takes the descriptors of the answer to an attach.
  explicit LeaseTable(ReceivedReply& reply);

  uint64_t number() const { return number_; }
  bool has_inheritable() const { return std::ranges::any_of(inheritable_, std::identity()); }

  // Returns the slot. Throws Full at the limit of leases. An id is inheritable from the start; a token is
  // not, because a child could never release that of another thread's call.
  uint32_t hold(uint64_t value) {
    if (std::atomic_ref(header().dropped).load(std::memory_order_relaxed) != 0) fail_dropped();
    if (free_.empty()) grow(slot_count_ * 2);
    const uint32_t slot = free_.back();
    free_.pop_back();
    slots()[slot].store(value, std::memory_order_relaxed);
    inheritable_[slot] = (value & kTokenBit) == 0;
    return slot;
  }

  // The children of forks get a copy of each inheritable slot.
  void make_inheritable(uint32_t slot) { inheritable_[slot] = true; }

  void release(uint32_t slot) noexcept {
    slots()[slot].store(0, std::memory_order_release);
    inheritable_[slot] = false;
    free_.push_back(slot);
  }

  // Makes this new table the twin of `parent`, for the child of the fork that is about to happen.
  void inherit(const LeaseTable& parent);
  // In that child: shows its own pid, if the daemon sees this PID namespace's numbers.
  void rename(pid_t parent) noexcept;

 private:
  std::atomic<uint64_t>* slots() const {
    return reinterpret_cast<std::atomic<uint64_t>*>(mapping_.data() + sizeof(LeaseTableHeader));
  }
  LeaseTableHeader& header() const { return *reinterpret_cast<LeaseTableHeader*>(mapping_.data()); }
  [[noreturn]] static void fail_dropped();
  void grow(uint32_t slot_count);

  uint64_t number_;
  Mapping mapping_;
  ProcessFd lock_;  // another open file than the mapped one, which would keep the lock alive in a child
  uint32_t slot_count_ = 0;
  std::vector<uint32_t> free_;
  std::vector<bool> inheritable_;
};

}  // namespace shmt
