// The evictable objects of one budget, and which should go first.
//
// Under kEpochs most of them are residents, which stay, and new ones pass through a small window. A dataset
// that is read again and again then hits its residents in any order, where kLru evicts just what comes next.
// A key displaces a resident only if it is made three times while that resident goes unused, which no epoch
// does.
#pragma once

#include <map>
#include <vector>

#include "daemon/registry/instance.hpp"
#include "daemon/store/lru.hpp"
#include "libshm/base/clock.hpp"

namespace shmt {

enum class Eviction { kLru, kEpochs };

class EvictionOrder {
 public:
  EvictionOrder(Eviction policy, const Instance& instance, const Clock& clock)
      : policy_(policy), instance_(instance), clock_(clock) {}

  // `has_offset` is false for an object with no neighbours.
  void add(uint64_t id, const Entry& entry, bool has_offset);
  void remove(uint64_t id, const Entry& entry);
  // Moves it to the back, so that the next evictions do not look at it again.
  void note_in_use(uint64_t id);
  uint64_t bytes() const { return residents_.bytes() + window_.bytes(); }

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

  Eviction policy_;
  const Instance& instance_;
  const Clock& clock_;
  Lru residents_, window_;
  std::map<uint64_t, uint64_t> by_offset_;
  std::vector<History> history_;  // by key hash
};

}  // namespace shmt
