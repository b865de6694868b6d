#include "features/image/png_filters.hpp"

#include <cstring>

namespace shmt::image {
namespace {

enum RowFilter : uint8_t { kNone, kLeft, kAbove, kAverage, kPaeth };

// Each pixel depends on the one before it, so a vector holds the bytes of one pixel.
using PixelBytes = uint8_t __attribute__((vector_size(16)));
using PixelLanes = int16_t __attribute__((vector_size(16)));

PixelLanes load_pixel(const uint8_t* from) {
  using Halves = uint64_t __attribute__((vector_size(16)));
  uint64_t bytes = 0;
  std::memcpy(&bytes, from, sizeof bytes);
  const auto spread = __builtin_shufflevector(reinterpret_cast<PixelBytes>(Halves{bytes, 0}), PixelBytes{}, 0,
                                              16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  return reinterpret_cast<PixelLanes>(spread);
}

template <size_t kPixelBytes>
void store_pixel(PixelLanes pixel, uint8_t* to) {
  using Narrow = uint8_t __attribute__((vector_size(8)));
  const auto bytes = __builtin_convertvector(pixel, Narrow);
  std::memcpy(to, &bytes, kPixelBytes);
}

PixelLanes distance(PixelLanes value) { return value > -value ? value : -value; }

PixelLanes paeth(PixelLanes left, PixelLanes above, PixelLanes corner) {
  const PixelLanes to_left = distance(above - corner), to_above = distance(left - corner);
  const PixelLanes to_corner = distance(left + (above - corner - corner));
  const PixelLanes nearer = to_above < to_corner ? to_above : to_corner;
  return to_left > nearer ? (to_above > to_corner ? corner : above) : left;
}

template <size_t kPixelBytes, RowFilter kFilter>
void predict(uint8_t* row, const uint8_t* above, size_t bytes) {
  PixelLanes left{}, corner{};
  for (size_t at = 0; at < bytes; at += kPixelBytes) {
    const PixelLanes upper = load_pixel(above + at);
    PixelLanes prediction = left;
    if constexpr (kFilter == kAverage) prediction = (left + upper) >> 1;
    if constexpr (kFilter == kPaeth) prediction = paeth(left, upper, corner);
    left = (load_pixel(row + at) + prediction) & 255;
    corner = upper;
    store_pixel<kPixelBytes>(left, row + at);
  }
}

template <size_t kPixelBytes>
void predict(int filter, uint8_t* row, const uint8_t* above, size_t bytes) {
  if (filter == kLeft) predict<kPixelBytes, kLeft>(row, above, bytes);
  if (filter == kAverage) predict<kPixelBytes, kAverage>(row, above, bytes);
  if (filter == kPaeth) predict<kPixelBytes, kPaeth>(row, above, bytes);
}

void add_above(uint8_t* __restrict row, const uint8_t* __restrict above, size_t bytes) {
  for (size_t at = 0; at < bytes; ++at) row[at] += above[at];
}

}  // namespace

bool unfilter_row(int filter, uint8_t* row, const uint8_t* above, size_t bytes, size_t pixel_bytes) {
  if (filter == kAbove) add_above(row, above, bytes);
  if (pixel_bytes == 1) predict<1>(filter, row, above, bytes);
  if (pixel_bytes == 2) predict<2>(filter, row, above, bytes);
  if (pixel_bytes == 3) predict<3>(filter, row, above, bytes);
  if (pixel_bytes == 4) predict<4>(filter, row, above, bytes);
  if (pixel_bytes == 6) predict<6>(filter, row, above, bytes);
  if (pixel_bytes == 8) predict<8>(filter, row, above, bytes);
  return filter <= kPaeth;
}

}  // namespace shmt::image
