// The order in which a queue's messages are handed out. A place is filled by one compare-and-swap, and
// anybody moves the ends on, so a stopped process holds nobody up. A place may be stale: the block's word
// decides.
#pragma once

#include <optional>

#include "libshm/format/queue_layout.hpp"

namespace shmt {

class MessageRing {
 public:
  struct Place {
    uint64_t position;
    uint32_t block;
    uint32_t serial;
  };

  explicit MessageRing(const QueueView& view) : control_(view.control), places_(view.ring) {}

  // False if every place is taken, which only many deaths with no consumer can cause.
  bool push(uint32_t block, uint32_t serial) const noexcept;
  std::optional<Place> front() const noexcept;
  // Does nothing if somebody else has.
  void pop(const Place& place) const noexcept;
  uint64_t size() const noexcept;

 private:
  uint16_t filled_lap(uint64_t position) const {
    return static_cast<uint16_t>(position / places_.size() + 1);
  }

  QueueControl& control_;
  std::span<std::atomic<RingWord>> places_;
};

}  // namespace shmt
