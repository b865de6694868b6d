// Keeps a folder of results near its capacity, with no lock and without listing all of it.
//
// Names are hashes, so any run of shards is a fair sample, and may have its share of the capacity. Each
// writer looks at the next run after it has written about a twenty-fifth of that share. However many they
// are, the whole folder is so looked at once for each twenty-fifth of the capacity that they write together.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>

namespace shmt::disk {

// Any thread may call it.
class Trimmer {
 public:
  Trimmer(std::string folder, uint64_t capacity);

  // These can block.
  void note_written(uint64_t bytes);
  void look_now();
  uint64_t estimated_bytes() const { return estimate_; }
  bool has_dropped_any() const { return has_dropped_any_; }

 private:
  // Deletes the longest unused files of the next run, and its stale temporaries. Returns whether the run was
  // so far over its share that the others must not wait.
  bool look();

  std::string folder_;
  uint64_t capacity_;
  std::atomic<uint64_t> estimate_ = 0;
  std::atomic<int64_t> bytes_until_look_ = 0;
  std::atomic<bool> has_dropped_any_ = false;
  std::mutex looking_;
  unsigned next_shard_;
};

}  // namespace shmt::disk
