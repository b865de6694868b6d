// The entries by state, and the counters that follow from them. All of it is rebuilt from the registry.
#pragma once

#include <map>
#include <set>
#include <unordered_set>

#include "daemon/placement/placements.hpp"
#include "daemon/store/eviction_order.hpp"
#include "libshm/base/scope_exit.hpp"

namespace shmt {

class Ledger {
 public:
  using Ids = std::unordered_set<uint64_t>;
  // A sealed object that was given no time to live, and is not evictable yet.
  struct Dependent {
    uint64_t writer;  // 0 once that is known to have gone
    Budget budget;
    uint64_t created_ns;
    uint64_t id;

    auto operator<=>(const Dependent&) const = default;
  };

  // Each budget starts with a copy of `no_evictables`.
  Ledger(const Registry& registry, Placements& placements, EvictionOrder no_evictables)
      : registry_(registry), placements_(placements), no_evictables_(std::move(no_evictables)) {}

  void add(uint64_t id);
  void remove(uint64_t id);
  // Runs `change`, which may alter any field of the entry, and files the entry anew.
  void update(uint64_t id, const auto& change) {
    remove(id);
    const ScopeExit refile([&] { add(id); });
    change(registry_.entry(id));
  }

  // Drafts and open streams.
  const Ids& writing() const { return writing_; }
  // Drafts that nobody is known to write: see reservations.hpp.
  const Ids& grants() const { return grants_; }
  // Those whose memory waits for the last lease.
  const Ids& ended() const { return ended_; }
  const std::set<Dependent>& dependents() const { return dependents_; }
  // Whether there is an object, a draft or a stream that eviction may not take.
  bool any_kept() const { return sealed_and_kept_ > 0 || !writing_.empty(); }
  EvictionOrder& evictable(Budget budget) {
    return evictable_.try_emplace(budget, no_evictables_).first->second;
  }

  void note_freed(Budget budget, uint64_t created_ns);
  // When the oldest of the objects that were freed since the last call was created.
  std::optional<uint64_t> take_oldest_freed(Budget budget);

  uint64_t next_expiry_ns() const { return expiries_.empty() ? UINT64_MAX : expiries_.begin()->first; }
  uint64_t next_to_expire() const { return expiries_.begin()->second; }

 private:
  // Adds `objects`, which is 1 or -1, of this entry to the counters of its state.
  void count(const Entry& entry, int64_t objects);
  std::optional<Dependent> as_dependent(uint64_t id) const;

  const Registry& registry_;
  Placements& placements_;
  Ids writing_;
  Ids grants_;
  Ids ended_;
  int64_t sealed_and_kept_ = 0;
  std::set<Dependent> dependents_;
  std::set<std::pair<uint64_t, uint64_t>> expiries_;  // times and ids
  EvictionOrder no_evictables_;
  std::map<Budget, EvictionOrder> evictable_;
  std::map<Budget, uint64_t> oldest_freed_ns_;
};

}  // namespace shmt
