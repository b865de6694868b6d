// Remembers evicted keys, and tells an EpochDetector of those that are made again.
#pragma once

#include <vector>

#include "daemon/store/lru.hpp"
#include "libshm/base/epoch_detector.hpp"

namespace shmt {

class Returns {
 public:
  struct Made {
    uint64_t id, key_hash, bytes, now_ns;
  };

  const EpochDetector& detector() const { return detector_; }
  // `held` has the object still.
  void note_evicted(uint64_t key_hash, uint64_t used_ns, const Lru& held);
  // Whether it remembers the key. `held` has the object already.
  bool note_made(const Made& made, const Lru& held, const Lru::LastUse& last_use);

 private:
  struct Record {
    uint64_t key_hash = 0;
    uint64_t used_ns : 62 = 0;
    uint64_t is_evicted : 1 = 0;
    uint64_t has_returned : 1 = 0;
  };

  // The key's record, or else the one to give up for it.
  Record& place_of(uint64_t key_hash);
  void grow(size_t records);
  void follow(const Made& made, const Lru& held, const Lru::LastUse& last_use);

  EpochDetector detector_;
  std::vector<Record> records_;
  // The daemon sees no hits, so it follows a few of the keys that came back, to learn when they are next
  // used.
  std::vector<Made> followed_;
};

}  // namespace shmt
