// A page-locked mapping of the host pool, for copies at the full speed of the bus.
//
// The pool is sparse and gives pages back, so it is locked a huge page at a time as copies reach it, and
// unlocked when the daemon has given any back: a device would go on reading the old pages. Users never see
// this mapping, because only copies that are split at those pages, and that make that check, are safe on it.
#pragma once

#include <mutex>
#include <set>

#include "libshm/cuda/copy.hpp"
#include "libshm/session/pool_view.hpp"

namespace shmt::cuda {

class PinnedPool {
 public:
  PinnedPool(int pool_fd, const RegistryHeader& header)
      : header_(header), view_(pool_fd, Access::kWrite, header) {}
  ~PinnedPool();

  void copy(uint64_t offset, const Buffer& caller, Direction direction);

 private:
  void unlock_all();

  const RegistryHeader& header_;
  PoolView view_;
  std::mutex mutex_;
  std::set<std::byte*> locked_;
  uint64_t shrinks_ = 0;
  int ordinal_ = 0;
};

}  // namespace shmt::cuda
