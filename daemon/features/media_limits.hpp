// What the daemon may hold of clients' media while it waits for a worker.
#pragma once

#include <cstdint>

#include "daemon/features/task.hpp"

namespace shmt {

class MediaLimits {
 public:
  explicit MediaLimits(uint64_t capacity);

  // These throw Full. `held` is how many descriptors of media the daemon has.
  void check_descriptors(size_t held) const;
  // Only a prefetch counts in bytes: a caller who waits holds its media itself.
  void add_prefetch(const Task& task);
  void remove_prefetch(const Task& task);
  uint64_t prefetched_bytes() const { return bytes_; }

 private:
  uint64_t max_descriptors_, max_prefetches_, max_bytes_;
  uint64_t prefetches_ = 0, bytes_ = 0;
};

}  // namespace shmt
