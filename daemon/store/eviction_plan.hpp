// Works out what to evict for a write, before anything is evicted.
#pragma once

#include <optional>
#include <vector>

#include "daemon/placement/placements.hpp"
#include "daemon/store/eviction_order.hpp"

namespace shmt {

struct EvictionPlan {
  Allocation allocation;  // where the write then lies
  std::vector<uint64_t> victims;
  uint64_t bytes = 0;
  // At most twice the write's size, plus one object.
  bool is_modest = true;
};

class EvictionPlanner {
 public:
  // `may_evict` is asked about each object once at most.
  EvictionPlanner(Registry& registry, Placements& placements, EvictionOrder& order, size_t record_bytes,
                  std::function<bool(uint64_t id)> may_evict)
      : registry_(registry),
        placements_(placements),
        order_(order),
        record_bytes_(record_bytes),
        may_evict_(std::move(may_evict)) {}

  // A modest plan that puts a stayer among the others, if one is quickly found.
  std::optional<EvictionPlan> plan_among_stayers(Allocation wanted);
  // A modest plan if it finds one, else the smallest that it found. Nothing if no eviction would do.
  std::optional<EvictionPlan> plan(const Allocation& wanted);

  // Of the objects that it has looked at: those that may not be evicted, and the bytes of the others.
  std::vector<uint64_t> refused() const;
  uint64_t available_bytes() const { return available_bytes_; }

 private:
  class Trial;

  bool is_available(uint64_t id);
  std::optional<EvictionPlan> by_age(const Allocation& wanted, size_t most_objects);
  std::optional<EvictionPlan> by_neighbours(const Allocation& wanted);
  // Adds the objects from this offset on, as far as the write could need. True once it fits.
  bool add_run(Trial& trial, uint64_t offset, uint64_t bytes);

  Registry& registry_;
  Placements& placements_;
  EvictionOrder& order_;
  size_t record_bytes_;
  std::function<bool(uint64_t)> may_evict_;
  std::unordered_map<uint64_t, bool> available_;
  uint64_t available_bytes_ = 0;
};

}  // namespace shmt
