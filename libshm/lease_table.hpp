// A client's side of its lease table. Not thread-safe.
#pragma once

#include <vector>

#include "libshm/channel.hpp"
#include "libshm/format/segment.hpp"

namespace shmt {

class LeaseTable {
 public:
  // Takes the descriptors of the answer to an attach.
  explicit LeaseTable(Answer& answer);

  uint64_t number() const { return number_; }
  bool empty() const { return free_.size() == slot_count_; }

  // Returns the slot. Throws Full at the limit of leases.
  uint32_t hold(uint64_t value) {
    if (free_.empty()) grow(slot_count_ * 2);
    const uint32_t slot = free_.back();
    free_.pop_back();
    slots()[slot].store(value, std::memory_order_relaxed);
    return slot;
  }

  void release(uint32_t slot) noexcept {
    slots()[slot].store(0, std::memory_order_release);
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
  void grow(uint32_t slot_count);

  uint64_t number_;
  Mapping mapping_;
  ProcessFd lock_;  // another open file than the mapped one, which would keep the lock alive in a child
  uint32_t slot_count_ = 0;
  std::vector<uint32_t> free_;
};

}  // namespace shmt
