#include "daemon/store/eviction_plan.hpp"

#include <algorithm>
#include <unordered_set>

namespace shmt {
namespace {

// The oldest objects are scattered. Where this many of them leave no room in one piece, neighbours go
// instead.
constexpr size_t kMostObjectsByAge = 1024;
constexpr size_t kMostObjectsForPin = 16;

}  // namespace

// Counts objects as free for as long as it lives, and so lets the real allocators say whether the write fits.
class EvictionPlanner::Trial {
 public:
  Trial(EvictionPlanner& planner, const Allocation& wanted)
      : registry_(planner.registry_),
        placements_(planner.placements_),
        memory_(placements_[wanted.placement]),
        wanted_(wanted),
        record_bytes_(planner.record_bytes_),
        lacks_record_(!registry_.has_room(record_bytes_)) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    for (const uint64_t id : vacated_) keep(id);
  }

  size_t size() const { return added_.size(); }
  bool has(uint64_t id) const { return vacated_.contains(id); }
  bool lacks_record() const { return lacks_record_; }

  // True once the write fits. Asking can cost as much as the write has pages, so it gets rarer.
  bool add(uint64_t id) {
    vacate(id);
    added_.push_back(id);
    if (added_.size() < next_asking_) return false;
    next_asking_ = added_.size() + added_.size() / 16;
    return fits();
  }

  // With the write in its place, spares every object that it can, from the last added on.
  std::optional<EvictionPlan> finish() {
    if (!fits()) return std::nullopt;
    EvictionPlan plan{wanted_};
    uint64_t largest = 0;
    memory_.occupy(wanted_);
    const uint64_t overdraft = memory_.overdraft(wanted_.device);
    for (size_t position = added_.size(); position > 0; --position) {
      const uint64_t id = added_[position - 1];
      if (keep(id)) {
        vacated_.erase(id);
        if (memory_.overdraft(wanted_.device) <= overdraft && registry_.has_room(record_bytes_)) continue;
        vacate(id);
      }
      plan.victims.push_back(id);
      plan.bytes += registry_.entry(id).occupied_bytes();
      largest = std::max(largest, registry_.entry(id).occupied_bytes());
    }
    memory_.vacate(wanted_);
    // Records are freed only with their objects, so a lack of them has no bound in bytes.
    plan.is_modest = lacks_record_ || plan.bytes - largest <= 2 * wanted_.bytes;
    return plan;
  }

 private:
  bool fits() { return registry_.has_room(record_bytes_) && memory_.find(wanted_); }

  void vacate(uint64_t id) {
    const Entry& entry = registry_.entry(id);
    placements_[entry.placement].vacate(Allocation::of(entry));
    registry_.suppose_free(id);
    vacated_.insert(id);
  }

  // False if the write lies there.
  bool keep(uint64_t id) {
    const Entry& entry = registry_.entry(id);
    if (!placements_[entry.placement].occupy(Allocation::of(entry))) return false;
    registry_.suppose_kept(id);
    return true;
  }

  Registry& registry_;
  Placements& placements_;
  PlacementMemory& memory_;
  Allocation wanted_;
  size_t record_bytes_;
  bool lacks_record_;
  std::vector<uint64_t> added_;
  std::unordered_set<uint64_t> vacated_;
  size_t next_asking_ = 0;
};

bool EvictionPlanner::is_available(uint64_t id) {
  const auto [known, fresh] = available_.try_emplace(id);
  if (fresh) {
    known->second = may_evict_(id);
    if (known->second) available_bytes_ += registry_.entry(id).occupied_bytes();
  }
  return known->second;
}

std::vector<uint64_t> EvictionPlanner::refused() const {
  std::vector<uint64_t> ids;
  for (const auto& [id, available] : available_) {
    if (!available) ids.push_back(id);
  }
  return ids;
}

std::optional<EvictionPlan> EvictionPlanner::plan_among_stayers(Allocation wanted) {
  wanted.only_among_stayers = true;
  auto found = by_age(wanted, kMostObjectsForPin);
  if (const auto page = placements_[wanted.placement].where_stayers_gather();
      page && !(found && found->is_modest)) {
    Trial trial(*this, wanted);
    add_run(trial, *page, wanted.bytes);
    found = trial.finish();
  }
  return found && found->is_modest ? found : std::nullopt;
}

std::optional<EvictionPlan> EvictionPlanner::plan(const Allocation& wanted) {
  auto oldest = by_age(wanted, kMostObjectsByAge);
  if (oldest && oldest->is_modest) return oldest;
  auto neighbours = by_neighbours(wanted);
  return neighbours && (!oldest || neighbours->is_modest || neighbours->bytes < oldest->bytes) ? neighbours
                                                                                               : oldest;
}

std::optional<EvictionPlan> EvictionPlanner::by_age(const Allocation& wanted, size_t most_objects) {
  Trial trial(*this, wanted);
  uint64_t bytes = 0;
  order_.visit([&](uint64_t id) {
    if (!is_available(id)) return true;
    bytes += registry_.entry(id).occupied_bytes();
    return !trial.add(id) && (trial.size() < most_objects || bytes < wanted.bytes || trial.lacks_record());
  });
  return trial.finish();
}

std::optional<EvictionPlan> EvictionPlanner::by_neighbours(const Allocation& wanted) {
  Trial trial(*this, wanted);
  order_.visit([&](uint64_t id) {
    if (trial.has(id) || !is_available(id)) return true;
    const Entry& entry = registry_.entry(id);
    if (trial.add(id)) return false;
    return !placements_[entry.placement].has_offsets() || !add_run(trial, entry.offset + 1, wanted.bytes);
  });
  return trial.finish();
}

bool EvictionPlanner::add_run(Trial& trial, uint64_t offset, uint64_t bytes) {
  const auto& ids = order_.by_offset();
  // The write may need whole pages, so the run may have to reach past it at both ends.
  const uint64_t end = offset + bytes + 2 * kHugePage;
  for (auto next = ids.lower_bound(offset); next != ids.end() && next->first < end; ++next) {
    const uint64_t id = next->second;
    if (trial.has(id)) return false;  // an earlier run goes on from here
    if (is_available(id) && trial.add(id)) return true;
  }
  return false;
}

}  // namespace shmt
