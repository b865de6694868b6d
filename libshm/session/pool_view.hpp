// A client's mappings of the host pool. They are made once, so that no read or put pays for page faults
// twice.
#pragma once

#include <atomic>
#include <deque>

#include "libshm/format/layout.hpp"
#include "libshm/format/segment.hpp"

namespace shmt {

class PoolView {
 public:
  PoolView(int fd, Access access, const RegistryHeader& header) : fd_(fd), access_(access), header_(header) {}

  std::byte* at(uint64_t offset, uint64_t bytes) {
    const Mapping* mapping = current_.load(std::memory_order_acquire);
    if (mapping == nullptr || offset + bytes > mapping->size()) mapping = map(offset + bytes);
    return mapping->data() + offset;
  }

  void revoke() noexcept;

 private:
  const Mapping* map(uint64_t end);

  int fd_;
  Access access_;
  const RegistryHeader& header_;
  // A restart with a larger capacity grows the pool. Views into the shorter mappings stay valid.
  std::deque<Mapping> mappings_;  // under process_mutex()
  std::atomic<const Mapping*> current_{nullptr};
};

}  // namespace shmt
