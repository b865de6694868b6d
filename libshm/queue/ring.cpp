#include "libshm/queue/ring.hpp"

namespace shmt {

bool MessageRing::push(uint32_t block, uint32_t serial) const noexcept {
  while (true) {
    uint64_t tail = control_.tail;
    std::atomic<RingWord>& place = places_[tail % places_.size()];
    RingWord seen = place;
    if (tail != control_.tail) continue;
    const bool was_filled = seen.lap == filled_lap(tail);
    if (!was_filled) {
      if (tail >= control_.head + places_.size()) return false;
      if (!place.compare_exchange_strong(seen, {serial, static_cast<uint16_t>(block), filled_lap(tail)}))
        continue;
    }
    control_.tail.compare_exchange_strong(tail, tail + 1);
    if (!was_filled) return true;
  }
}

std::optional<MessageRing::Place> MessageRing::front() const noexcept {
  while (true) {
    const uint64_t head = control_.head;
    const RingWord seen = places_[head % places_.size()];
    if (seen.lap == filled_lap(head)) return Place{head, seen.block, seen.serial};
    if (head == control_.head) return std::nullopt;
  }
}

void MessageRing::pop(const Place& place) const noexcept {
  uint64_t head = place.position;
  control_.head.compare_exchange_strong(head, head + 1);
}

uint64_t MessageRing::size() const noexcept {
  const uint64_t head = control_.head, tail = control_.tail;
  return tail > head ? tail - head : 0;  // the head passes a tail that has yet to be moved on
}

}  // namespace shmt
