// Readers for headers that may lie about their lengths. None reads past the end.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

namespace shmt::video {

using Bytes = std::span<const uint8_t>;

inline constexpr std::array<uint8_t, 3> kStartCode{0, 0, 1};

inline size_t bytes_before_start_code(Bytes data) {
  return std::search(data.begin(), data.end(), kStartCode.begin(), kStartCode.end()) - data.begin();
}

// Takes what there is.
inline Bytes take(Bytes& rest, size_t count) {
  const Bytes taken = rest.first(std::min(count, rest.size()));
  rest = rest.subspan(taken.size());
  return taken;
}

inline size_t take_number(Bytes& rest, size_t bytes) {
  size_t number = 0;
  for (const uint8_t byte : take(rest, bytes)) number = number << 8 | byte;
  return number;
}

// Gives zeros after the end.
class BitReader {
 public:
  explicit BitReader(Bytes data) : data_(data) {}

  bool flag() {
    const size_t at = position_++;
    return at / 8 < data_.size() && (data_[at / 8] >> (7 - at % 8) & 1) != 0;
  }
  uint32_t number(int bits) {
    uint32_t value = 0;
    for (; bits > 0; --bits) value = value << 1 | (flag() ? 1 : 0);
    return value;
  }
  void skip(size_t bits) { position_ += bits; }
  bool is_past_end() const { return position_ > 8 * data_.size(); }

 private:
  Bytes data_;
  size_t position_ = 0;
};

}  // namespace shmt::video
