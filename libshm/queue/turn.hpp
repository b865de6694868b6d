// A put's turn for room. Without it, small messages would take every gap before a large one fits.
//
// The put that has waited longest has the room saved for it, while messages leave. It says so again and
// again, so the saving ends if it dies or stops. If nothing leaves for a while, it lets the others go ahead.
#pragma once

#include <vector>

#include "libshm/base/clock.hpp"
#include "libshm/queue/blocks.hpp"

namespace shmt {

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

 private:
  uint32_t departures() const { return view_.control.departures.word - view_.control.savings_ended; }
  bool fits_between_stuck() const;
  void stop_saving();

  const QueueView& view_;
  const QueueBlocks& blocks_;
  uint32_t count_;
  uint64_t since_ns_ = 0;  // 0 until it waits
  uint32_t departures_ = 0;
  uint64_t save_until_ns_ = 0;
  uint64_t patience_ns_ = kSecond;  // with no departure
  bool has_given_way_ = false;
  std::vector<Run> stuck_;  // the messages that consumers had, or had failed on, when it last gave way
  SavedRoom own_;
};

}  // namespace shmt
