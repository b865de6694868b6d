// The queue of all that waits for memory or record space.
//
// Requests are served in order of arrival, and one that does not fit lets later ones pass, unless room is
// coming for it. It then holds that room back, for as long as something is freed each second. Room is coming
// when an object that is older than the request is freed, or the request lacks less than it ever did. After a
// hold that came to nothing, the first sign counts only after a pause, which doubles each time.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "daemon/store/space.hpp"

namespace shmt {

class Admission {
 public:
  struct Request {
    uint64_t number;  // of the caller's choosing
    Budget budget;
    uint64_t deadline_ns;
    bool waits_while_room_comes = false;  // past the deadline
    // Throws NoRoom to go on waiting. After any other end of it the request is over.
    std::function<void(Turn)> attempt;
    std::function<void(const std::exception_ptr&)> refuse;
  };

  Admission(const Registry& registry, Ledger& ledger, const Clock& clock)
      : registry_(registry), ledger_(ledger), clock_(clock) {}

  // The request's functions may be called before this returns, and may cancel any request.
  void submit(Request request);
  void cancel(uint64_t number);
  // Releases are silent, so call this often while any wait.
  void retry();
  bool any_wait() const { return !places_.empty(); }

 private:
  struct Waiter {
    Request request;
    bool was_tried = false;
    Allocation wanted{};
    uint64_t lacking = 0;
    std::optional<uint64_t> least_lacking;  // of the tries that were its turn
    uint64_t since_ns = 0;                  // its arrival, or the end of its last hold
    uint64_t holds_until_ns = 0;            // 0 unless it holds room back
    bool older_was_freed = false;
    uint64_t pause_ns = 0;
  };
  using Line = std::map<uint64_t, std::shared_ptr<Waiter>>;  // by arrival

  // Returns whether anybody in the line holds room back.
  bool update_holds(Budget budget);
  void retry_line(Line& line);
  // False if the request is over.
  bool still_waits(Waiter& waiter, Turn turn);
  bool is_overdue(const Waiter& waiter) const;

  const Registry& registry_;
  Ledger& ledger_;
  const Clock& clock_;
  std::map<Budget, Line> lines_;
  std::unordered_map<uint64_t, std::pair<Budget, uint64_t>> places_;  // by number
  uint64_t arrivals_ = 0;
};

}  // namespace shmt
