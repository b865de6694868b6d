// Memory of /dev/shm that is set aside for lease tables, so that clients can still connect and fork after
// another program has filled it.
#pragma once

#include "daemon/registry/instance.hpp"

namespace shmt {

class ShmReserve {
 public:
  explicit ShmReserve(const Instance& instance) : instance_(instance) {}

  // As far as /dev/shm has room.
  void refill() noexcept;
  // As commit_range from the file's start, at the reserve's expense if need be.
  void commit(int fd, uint64_t bytes);

 private:
  const Instance& instance_;
  UniqueFd file_;
  uint64_t bytes_ = 0;
};

}  // namespace shmt
