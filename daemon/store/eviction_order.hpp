// The evictable objects of one budget, and which should go first.
//
// For a dataset that is read again and again, the least recently used object is the one that is needed next.
// So most objects stay, and those that miss take turns in a small window, which is evicted first.
// - kAuto does that only while it sees epochs, and is kLru otherwise. What has left the dataset goes first.
//   Keys that it has never seen have a larger share of their own, since they may be another program's.
// - kEpochs always does it. A key gets past the window only if it is made three times while the oldest
//   object goes unused, which no epoch does.
#pragma once

#include <map>
#include <vector>

#include "daemon/registry/instance.hpp"
#include "daemon/store/returns.hpp"
#include "libshm/base/clock.hpp"

namespace shmt {

enum class Eviction { kAuto, kLru, kEpochs };

class EvictionOrder {
 public:
  EvictionOrder(Eviction policy, const Instance& instance, const Clock& clock)
      : policy_(policy), instance_(instance), clock_(clock) {}

  // `has_offset` is false for an object with no neighbours.
  void add(uint64_t id, const Entry& entry, bool has_offset);
  void remove(uint64_t id, const Entry& entry);
  // Before its remove().
  void note_evicted(uint64_t id, const Entry& entry);
  // Moves it to the back, so that the next evictions do not look at it again.
  void note_in_use(uint64_t id);
  uint64_t bytes() const { return all_.bytes(); }

  // Calls `visit` in the order of eviction, until it returns false. It must change nothing here.
  void visit(const std::function<bool(uint64_t id)>& visit);
  // The ids by offset.
  const std::map<uint64_t, uint64_t>& by_offset() const { return by_offset_; }

 private:
  struct History {
    uint64_t key_hash = 0;
    uint64_t made_ns = 0, made_before_ns = 0;
    uint32_t collisions = 0;
  };

  Lru::LastUse last_use() const;
  bool earns_residence(const Entry& entry);
  void add_to_window(uint64_t id, Lru::Item item);
  // Whether it was prefetched, and nobody has read it yet.
  bool is_awaited(uint64_t id) const;

  Eviction policy_;
  const Instance& instance_;
  const Clock& clock_;
  Lru all_;
  Lru window_, strangers_;                              // parts of all_
  std::unordered_map<uint64_t, uint64_t> computed_ns_;  // when the daemon made those of the parts that it did
  std::map<uint64_t, uint64_t> by_offset_;
  Returns returns_;               // for kAuto
  std::vector<History> history_;  // for kEpochs, by key hash
};

}  // namespace shmt
