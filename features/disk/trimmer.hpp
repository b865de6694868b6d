// Keeps a folder of results near its capacity, with no lock and without listing all of it.
//
// Names are hashes, so any run of shards is a fair sample, and may have its share of the capacity. Each
// writer looks at the next run after it has written about a twenty-fifth of that share. However many they
// are, the whole folder is so looked at once for each twenty-fifth of the capacity that they write together.
//
// The files that have gone unused for longest are deleted. In epochs those are the next to be needed, so
// while a writer sees epochs it deletes those that have left the dataset, and then those that were used last.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

#include "features/disk/marks.hpp"
#include "libshm/base/epoch_detector.hpp"
#include "libshm/base/system.hpp"

namespace shmt::disk {

// Any thread may call it.
class Trimmer {
 public:
  Trimmer(std::string folder, uint64_t capacity, uint64_t seed = random_u64());

  // Of a result, by the file system's clock.
  void note_read(uint64_t last_use_ns, uint64_t now_ns);
  // These two can block.
  void note_written(const std::string& name, uint64_t bytes);
  void look_now();
  uint64_t estimated_bytes() const { return estimate_; }
  bool has_dropped_any() const { return has_dropped_any_; }

 private:
  void note_miss(const std::string& name, uint64_t bytes);
  void look_if_due();
  // Trims the next run, and deletes its stale temporaries. Returns whether the run was so far over its share
  // that the others must not wait.
  bool look();

  std::string folder_;
  uint64_t capacity_;
  std::atomic<uint64_t> estimate_ = 0;
  std::atomic<int64_t> bytes_until_look_ = 0;
  std::atomic<bool> has_dropped_any_ = false;
  Marks marks_{folder_, capacity_};
  std::mutex detecting_;
  EpochDetector detector_;
  std::mutex looking_;
  unsigned next_shard_;
};

}  // namespace shmt::disk
