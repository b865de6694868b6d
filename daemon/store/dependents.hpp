// The objects that were given no time to live, and so depend on their writer's process.
#pragma once

#include "daemon/store/ledger.hpp"

namespace shmt {

// From a writer's end until its objects become evictable.
inline constexpr uint64_t kOrphanTime = 600 * kSecond;
// From a process's end until that of the objects which are tied to it.
inline constexpr uint64_t kTiedTime = 30 * kSecond;
// How long one of them must go unread to count as idle.
inline constexpr uint64_t kIdleTime = 600 * kSecond;

class Dependents {
 public:
  Dependents(const Instance& instance, const Registry& registry, Ledger& ledger, const Clock& clock)
      : instance_(instance), registry_(registry), ledger_(ledger), clock_(clock) {}

  // Gives a deadline to the objects of writers that have ended. Returns how many writers it looked at.
  size_t notice_ended_writers();
  // Brings the gauge of idle bytes up to date, unless that was done a moment ago.
  void count_idle();
  // For an error's text: the key and age of the budget's oldest. Empty if there is none.
  std::string describe_oldest(Budget budget) const;

 private:
  using Iterator = std::set<Ledger::Dependent>::const_iterator;

  // The first object of the first writer with this number or a higher one.
  Iterator from_writer(uint64_t writer) const;

  const Instance& instance_;
  const Registry& registry_;
  Ledger& ledger_;
  const Clock& clock_;
  uint64_t next_count_ns_ = 0;
};

}  // namespace shmt
