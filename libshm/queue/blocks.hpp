// Every step that a message's word can take. tests/spin/queue.pml is the model.
#pragma once

#include "libshm/queue/ring.hpp"

namespace shmt {

// After this many failed deliveries a message pauses, for twice as long each time.
inline constexpr uint32_t kFailuresBeforePause = 3;

// A message's first block, and its word as it was last seen. A step does nothing if the word has moved on.
struct Run {
  uint32_t block;
  BlockWord word;
};

// True for the one member who is to do a recurring chore now. It is next due after the interval.
bool take_if_due(std::atomic<uint64_t>& next_ns, uint64_t now, uint64_t interval_ns) noexcept;

class QueueBlocks {
 public:
  explicit QueueBlocks(const QueueView& view) : view_(view), ring_(view) {}

  const MessageRing& ring() const { return ring_; }

  // `count` blocks in a row, for `me` to write.
  std::optional<Run> allocate(uint32_t count, uint16_t me) const noexcept;
  // For a run that is written, or ready but maybe not in the ring.
  void offer(Run run, uint16_t me) const noexcept;
  // The oldest message that is ready.
  std::optional<std::pair<MessageRing::Place, Run>> peek() const noexcept;
  bool claim(const MessageRing::Place& place, Run& run, uint16_t me) const noexcept;
  bool acknowledge(Run& run) const noexcept;
  // Offers a claimed message again, pauses it if it keeps failing, or drops it after its last delivery.
  void give_back(Run run, uint16_t me) const noexcept;
  // Offers the paused messages that are due, if there may be any.
  void resume_due(uint16_t me, uint64_t now) const noexcept;
  void count_drop(Run run) const noexcept;
  void linger(Run run) const noexcept;
  void free(Run run) const noexcept;
  // Has the puts that wait try again.
  void signal_departure() const noexcept;
  bool is_taken(BlockWord word) const noexcept;

 private:
  bool step(Run& run, BlockState state, uint16_t who) const noexcept;
  void resume_by(uint64_t time_ns) const noexcept;
  std::optional<Run> allocate_between(uint32_t first, uint32_t end, uint32_t count,
                                      uint16_t me) const noexcept;
  std::optional<Run> seize(uint32_t first, uint32_t count, uint16_t me) const noexcept;

  const QueueView& view_;
  MessageRing ring_;
};

}  // namespace shmt
