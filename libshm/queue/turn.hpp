// A put's turn for room. Without it, small messages would take every gap before a large one fits.
//
// The put that has waited longest has the room saved for it, while messages leave. It says so again and
// again, so the saving ends if it dies or stops. If nothing leaves for a while, it lets the others go ahead.
#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <thread>

#include "libshm/base/clock.hpp"
#include "libshm/queue/blocks.hpp"

namespace shmt {

bool is_room_saved(const QueueView& view);
// Ends a saving that its put has not renewed.
void end_lapsed_saving(const QueueView& view, const QueueBlocks& blocks);

class RoomTurn {
 public:
  RoomTurn(const QueueView& view, const QueueBlocks& blocks, uint32_t count)
      : view_(view), blocks_(blocks), count_(count) {}
  RoomTurn(const RoomTurn&) = delete;
  RoomTurn& operator=(const RoomTurn&) = delete;
  ~RoomTurn() { stop_saving(); }

  // Whether the room is saved for a put that came earlier.
  bool is_behind_another() const;
  // After each try that got no room.
  void go_on_waiting();
  uint32_t count() const { return count_; }

 private:
  uint32_t departures() const { return view_.control.departures.word - view_.control.savings_ended; }
  bool is_stuck(BlockWord word) const;
  bool fits_between_stuck() const;
  void stop_saving();

  const QueueView& view_;
  const QueueBlocks& blocks_;
  uint32_t count_;
  uint64_t since_ns_ = now_ns();
  uint32_t departures_ = departures();
  uint64_t save_until_ns_ = 0;
  uint64_t patience_ns_ = kSecond;  // with no departure
  bool has_given_way_ = false;
  std::set<uint32_t> stuck_;  // the serials of the messages that had been handed out when it last gave way
  SavedRoom own_;
};

// Keeps the turn of a put that has timed out, so that a loop of short timeouts waits as one long put does.
class ParkedTurn {
 public:
  void park(std::unique_ptr<RoomTurn> turn);
  // Gives it to a put of the same size that comes soon. A put of another size by the same thread ends it.
  std::unique_ptr<RoomTurn> resume(uint32_t count);

 private:
  std::atomic<bool> is_parked_ = false;
  // Under process_mutex().
  std::unique_ptr<RoomTurn> turn_;
  std::thread::id thread_;
  uint64_t parked_ns_ = 0;
};

}  // namespace shmt
