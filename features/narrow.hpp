// float to the bits of the 16-bit types, rounded to nearest even as torch and NumPy do.
#pragma once

#include <bit>
#include <cstdint>

namespace shmt {

constexpr uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7fffffff) > 0x7f800000) return static_cast<uint16_t>(bits >> 16 | 0x40);  // a quiet NaN
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

constexpr uint16_t to_float16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t size = bits & 0x7fffffff;
  uint32_t half = 0;
  if (size > 0x7f800000) {
    half = 0x7e00;
  } else if (size >= 0x47800000) {  // 2^16
    half = 0x7c00;
  } else if (size < 0x38800000) {
    // Below 2^-14 the step is 2^-24, which is also the step of floats at 0.5: the sum does the rounding.
    half = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) - 0x3f000000;
  } else {
    half = (size - ((127 - 15) << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  }
  return static_cast<uint16_t>(sign | half);
}

}  // namespace shmt
