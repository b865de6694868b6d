// Tells from a cache's misses whether it serves epochs: a set of keys that does not fit, and of which each
// is used once before any is used again. The least recently used is then the one that is needed next.
//
// That is taken to be so while keys come back after their eviction, few of them are new to the set, and few
// are used again soon. Each is a moving average, since the second epoch has to be noticed as it begins.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace shmt {

class EpochDetector {
 public:
  // The cache has made an object that it does not remember.
  void note_new(uint64_t bytes, uint64_t cache_bytes) {
    new_ += fade(bytes, cache_bytes);
    bytes_since_return_ += bytes;
    if (bytes_since_return_ >= cache_bytes) soon_ = 0;  // what was learnt is of keys that have all gone
  }

  // It has made one that it had evicted. `is_first` unless it has done so before with this key.
  void note_return(uint64_t bytes, uint64_t cache_bytes, uint64_t used_ns, uint64_t now_ns, bool is_first) {
    returns_ += fade(bytes, cache_bytes);
    bytes_since_return_ = 0;
    const uint64_t gap_ns = now_ns - std::min(used_ns, now_ns);
    ++count_;
    note_gap(gap_ns);
    first_ += ((is_first ? 1 : 0) - first_) / std::min<double>(count_, kGaps);
    gaps_ns_[count_ % kGaps] = gap_ns;
    // Counted from the last return, so that a pause in the work makes nothing stale.
    const uint64_t longest_ns = std::ranges::max(gaps_ns_);
    stale_before_ns_ = now_ns - std::min(now_ns, longest_ns + longest_ns / 4);
    if (count_ >= kGaps) forgotten_before_ns_ = now_ns - std::min(now_ns, 2 * longest_ns);
  }

  // Of a hit, for a cache that sees those. They can make an epoch much shorter than the one before.
  void note_gap(uint64_t gap_ns) {
    if (count_ > 0)
      usual_gap_ns_ += (static_cast<double>(gap_ns) - usual_gap_ns_) / std::min<double>(count_, kGaps);
  }

  // A key that was last used long before all that lately came back belongs to an earlier set, and is new
  // again.
  bool remembers(uint64_t used_ns) const { return used_ns >= forgotten_before_ns_; }

  // A use is soon if it follows another within this time, but not so closely that the two are one.
  uint64_t soon_ns() const { return static_cast<uint64_t>(usual_gap_ns_ / 4); }
  uint64_t at_once_ns() const { return soon_ns() / 8; }
  // For a sample of uses: whether the key's next one was soon.
  void note_next_use(bool is_soon) { soon_ += ((is_soon ? 1 : 0) - soon_) / kUses; }

  bool sees_epochs() const {
    // New keys that never come back, such as those of shuffled batches, do not join the set.
    const double joining = std::min(new_, first_ * returns_);
    return returns_ > kLeastReturns && joining < kMostJoining * returns_ && soon_ < kMostSoon;
  }
  // An object that has been unused since then has left the set: no key that old comes back.
  uint64_t stale_before_ns() const { return stale_before_ns_; }

 private:
  static constexpr size_t kGaps = 32;
  static constexpr double kUses = 64;
  static constexpr double kLeastReturns = 1.0 / 32;
  static constexpr double kMostJoining = 1.0 / 8;
  // Shuffled epochs have 1 in 32, and independent draws more than 1 in 5.
  static constexpr double kMostSoon = 1.0 / 6;

  // Makes room in the averages for an object, and returns its weight. They span a small part of the cache.
  double fade(uint64_t bytes, uint64_t cache_bytes) {
    const auto size = static_cast<double>(std::max<uint64_t>(bytes, 1));
    usual_bytes_ += usual_bytes_ == 0 ? size : (size - usual_bytes_) / 64;
    const double span =
        std::clamp(static_cast<double>(cache_bytes) / 32, 4 * usual_bytes_, 64 * usual_bytes_);
    const double kept = std::exp(-size / span);
    new_ *= kept;
    returns_ *= kept;
    return 1 - kept;
  }

  double new_ = 0, returns_ = 0;  // shares of the bytes that were lately made
  double first_ = 0, soon_ = 0;   // shares of the returns, and of the next uses
  double usual_bytes_ = 0, usual_gap_ns_ = 0;
  std::array<uint64_t, kGaps> gaps_ns_{};  // from the last use to the return
  uint64_t count_ = 0, bytes_since_return_ = 0;
  uint64_t stale_before_ns_ = 0, forgotten_before_ns_ = 0;
};

}  // namespace shmt
