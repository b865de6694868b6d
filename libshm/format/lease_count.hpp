// How many leases an entry has, so that the daemon need not read every lease table to find out.
//
// A client stores an id in its table before it counts it, and uncounts it before it clears the slot. So a
// count that a dead client left too high belongs to an id in that client's table, and the daemon makes it
// unknown.
#pragma once

#include <atomic>
#include <cstdint>

#include "libshm/format/layout.hpp"

namespace shmt {

// A word is the entry's generation << 8, plus the count. A count that reaches kUnknownCount stays there.
inline constexpr uint8_t kUnknownCount = 255;

constexpr uint64_t first_count_word(uint64_t id) { return id >> kSlotBits << 8; }

constexpr uint8_t count_in(uint64_t word, uint64_t id) {
  return word >> 8 == id >> kSlotBits ? word & 0xff : kUnknownCount;
}

// `change` is 1 or -1.
inline void change_count(std::atomic<uint64_t>& word, uint64_t id, int change) noexcept {
  uint64_t seen = word.load();
  while (count_in(seen, id) != kUnknownCount && count_in(seen, id) + change >= 0) {
    if (word.compare_exchange_weak(seen, seen + change)) return;
  }
}

}  // namespace shmt
