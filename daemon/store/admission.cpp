#include "daemon/store/admission.hpp"

#include <algorithm>

namespace shmt {
namespace {

constexpr uint64_t kHoldTime = kSecond;

}  // namespace

void Admission::submit(Request request) {
  const bool held_back = update_holds(request.budget);
  Waiter waiter{.request = std::move(request), .since_ns = clock_()};
  if (!still_waits(waiter, held_back ? Turn::kBehindAnother : Turn::kThorough)) return;
  const auto [budget, arrival] = places_[waiter.request.number] = {waiter.request.budget, ++arrivals_};
  lines_[budget][arrival] = std::make_shared<Waiter>(std::move(waiter));
  registry_.set(Counter::kSpaceWaiters, places_.size());
}

void Admission::cancel(uint64_t number) {
  const auto place = places_.extract(number);
  if (!place) return;
  lines_[place.mapped().first].erase(place.mapped().second);
  registry_.set(Counter::kSpaceWaiters, places_.size());
}

bool Admission::update_holds(Budget budget) {
  const auto oldest_freed_ns = ledger_.take_oldest_freed(budget);
  const uint64_t now = clock_();
  bool any = false;
  for (const auto& [arrival, waiter] : lines_[budget]) {
    waiter->older_was_freed |= oldest_freed_ns && *oldest_freed_ns <= waiter->since_ns;
    const bool holds = waiter->holds_until_ns != 0;
    if (holds ? oldest_freed_ns.has_value()
              : waiter->older_was_freed && now >= waiter->since_ns + waiter->pause_ns) {
      waiter->holds_until_ns = now + kHoldTime;
    } else if (holds && now >= waiter->holds_until_ns) {
      waiter->holds_until_ns = 0;
      waiter->older_was_freed = false;
      waiter->since_ns = now;
      waiter->pause_ns = 2 * std::max(waiter->pause_ns, kHoldTime);
    }
    any |= waiter->holds_until_ns != 0;
  }
  return any;
}

void Admission::retry() {
  for (auto& [budget, line] : lines_) {
    update_holds(budget);
    retry_line(line);
  }
}

void Admission::retry_line(Line& line) {
  // Once one has failed, those that want as much of the same are not tried.
  std::map<Placement, uint64_t> too_much;
  Turn turn = Turn::kThorough;
  for (auto next = line.begin(); next != line.end();) {
    const auto [arrival, waiter] = *next;
    uint64_t& limit = too_much.try_emplace(waiter->wanted.placement, UINT64_MAX).first->second;
    const bool may_fit = turn != Turn::kBehindAnother && waiter->wanted.bytes < limit;
    if ((may_fit || is_overdue(*waiter)) && !still_waits(*waiter, turn)) {
      cancel(waiter->request.number);
    } else if (turn != Turn::kBehindAnother) {
      // One that lacks no bytes lacks a record or whole pages, which says nothing about others of its size.
      if (waiter->lacking > 0) limit = std::min(limit, waiter->wanted.bytes);
      turn = waiter->holds_until_ns != 0 ? Turn::kBehindAnother : Turn::kQuick;
    }
    next = line.upper_bound(arrival);
  }
}

bool Admission::is_overdue(const Waiter& waiter) const {
  return clock_() >= waiter.request.deadline_ns &&
         !(waiter.request.waits_while_room_comes && waiter.holds_until_ns != 0);
}

bool Admission::still_waits(Waiter& waiter, Turn turn) {
  try {
    waiter.request.attempt(turn);
    return false;
  } catch (const NoRoom& no_room) {
    if (no_room.is_passing) return true;
    const uint64_t now = clock_();
    const bool is_first_try = !std::exchange(waiter.was_tried, true);
    waiter.wanted = no_room.allocation;
    waiter.lacking = no_room.lacking;
    if (turn != Turn::kBehindAnother) {
      if (no_room.lacking < waiter.least_lacking.value_or(0)) waiter.holds_until_ns = now + kHoldTime;
      waiter.least_lacking = std::min(no_room.lacking, waiter.least_lacking.value_or(UINT64_MAX));
    } else if (is_first_try && no_room.lacking == 0 && waiter.request.deadline_ns <= now) {
      // One that would fit, and gave no timeout, outwaits a hold that comes to nothing.
      waiter.request.deadline_ns = now + kHoldTime;
    }
    if (!is_overdue(waiter)) return true;
    waiter.request.refuse(std::current_exception());
  } catch (const std::exception&) {
    waiter.request.refuse(std::current_exception());
  }
  return false;
}

}  // namespace shmt
