// The entries by state, and the counters that follow from them. All of it is rebuilt from the registry.
#pragma once

#include <map>
#include <set>
#include <unordered_set>

#include "daemon/store/lru.hpp"
#include "daemon/store/placements.hpp"
#include "libshm/base/scope_exit.hpp"

namespace shmt {

class Ledger {
 public:
  using Ids = std::unordered_set<uint64_t>;

  Ledger(const Registry& registry, Placements& placements) : registry_(registry), placements_(placements) {}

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
  // Those whose memory waits for the last lease.
  const Ids& ended() const { return ended_; }
  Lru& evictable(Budget budget) { return evictable_[budget]; }

  uint64_t next_expiry_ns() const { return expiries_.empty() ? UINT64_MAX : expiries_.begin()->first; }
  uint64_t next_to_expire() const { return expiries_.begin()->second; }

 private:
  // Adds `objects`, which is 1 or -1, of this entry to the counters of its state.
  void count(const Entry& entry, int64_t objects);

  const Registry& registry_;
  Placements& placements_;
  Ids writing_;
  Ids ended_;
  std::set<std::pair<uint64_t, uint64_t>> expiries_;  // times and ids
  std::map<Budget, Lru> evictable_;
};

}  // namespace shmt
