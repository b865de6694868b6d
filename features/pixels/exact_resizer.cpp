#include "features/pixels/exact_resizer.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "features/pixels/exact_resizer.cpp"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shmt::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using FourRows = std::array<const uint8_t*, 4>;

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE uint8_t weighted(const uint8_t* in, ptrdiff_t step, const ExactFilter& filter, size_t output,
                            int taps) {
  int32_t sum = 1 << (filter.precision - 1), fine_sum = 0;
  for (int tap = 0; tap < taps; ++tap) {
    const size_t at = output * filter.taps + tap;
    sum += filter.weights[at] * in[tap * step];
    if (!filter.fine_weights.empty()) fine_sum += filter.fine_weights[at] * in[tap * step];
  }
  sum += fine_sum >> ExactFilter::kFineBits;
  return static_cast<uint8_t>(std::clamp(sum >> filter.precision, 0, 255));
}

void resample_rows(const FourRows& in, int inputs, const ExactFilter& filter,
                   const std::array<uint8_t*, 4>& out) {
  for (size_t row = 0; row < in.size(); ++row) {
    for (size_t value = 0; value < 3 * filter.first.size(); ++value) {
      const int first = filter.first[value / 3];
      out[row][value] = weighted(in[row] + 3 * first + value % 3, 3, filter, value / 3,
                                 std::min(filter.taps, inputs - first));
    }
  }
}

void resample_columns(RgbImage rows, const ExactFilter& filter, size_t output, int taps, size_t count,
                      uint8_t* out) {
  for (size_t x = 0; x < count; ++x) out[x] = weighted(rows.data + x, rows.stride, filter, output, taps);
}

#else

// Adds the products of neighbouring 16-bit lanes to `sum`.
template <typename Words, typename Shorts>
HWY_INLINE auto add_pairs(Words words, Shorts values, Shorts weights, hn::Vec<Words> sum) {
  auto other = hn::Zero(words);
  const auto some = hn::ReorderWidenMulAccumulate(words, values, weights, hn::Zero(words), other);
  return sum + hn::RearrangeToOddPlusEven(some, other);
}

template <typename Words>
HWY_INLINE auto pair_of(Words words, const int16_t* weights) {
  int32_t pair = 0;
  std::memcpy(&pair, weights, sizeof pair);
  return hn::BitCast(hn::Repartition<int16_t, Words>(), hn::Set(words, pair));
}

// Each 16 bytes of a vector hold four pixels of one row.
template <typename Bytes>
HWY_INLINE auto load_rows(Bytes bytes, const uint8_t* const* rows, ptrdiff_t offset) {
  const hn::Full128<uint8_t> block;
  if constexpr (hn::MaxLanes(bytes) == 16) {
    return hn::LoadU(block, rows[0] + offset);
  } else {
    return hn::Combine(bytes, hn::LoadU(block, rows[1] + offset), hn::LoadU(block, rows[0] + offset));
  }
}

// Writes a byte past each row's end.
template <bool kHasFine>
void weigh_rows(const FourRows& given, int inputs, const ExactFilter& filter,
                const std::array<uint8_t*, 4>& targets) {
  const hn::CappedTag<uint8_t, 32> bytes;
  const hn::Repartition<int16_t, decltype(bytes)> shorts;
  const hn::Repartition<int32_t, decltype(bytes)> words;
  const hn::Rebind<uint8_t, decltype(words)> results;
  constexpr size_t kRows = hn::MaxLanes(bytes) / 16, kVectors = 4 / kRows;
  // Two pixels as 16-bit pairs of red, green and blue.
  constexpr uint8_t kNone = 0x80;
  alignas(16) static constexpr uint8_t kFirstTwo[16]{0, kNone, 3, kNone, 1,     kNone, 4,     kNone,
                                                     2, kNone, 5, kNone, kNone, kNone, kNone, kNone};
  alignas(16) static constexpr uint8_t kNextTwo[16]{6, kNone, 9,  kNone, 7,     kNone, 10,    kNone,
                                                    8, kNone, 11, kNone, kNone, kNone, kNone, kNone};
  const auto first_two = hn::LoadDup128(bytes, kFirstTwo), next_two = hn::LoadDup128(bytes, kNextTwo);
  // Local copies, because the compiler must assume that the byte stores below could change the originals.
  const FourRows in = given;
  const std::array<uint8_t*, 4> out = targets;
  const int precision = filter.precision, all_taps = filter.taps;
  const int* firsts = filter.first.data();
  const int16_t* weights = filter.weights.data();
  const int16_t* fine_weights = filter.fine_weights.data();
  const auto half = hn::Set(words, 1 << (precision - 1));

  for (size_t x = 0, width = filter.first.size(); x < width; ++x, weights += all_taps) {
    hn::Vec<decltype(words)> sums[kVectors], fine_sums[kVectors];
    for (auto& sum : sums) sum = half;
    for (auto& sum : fine_sums) sum = hn::Zero(words);
    const int first = firsts[x], taps = std::min(all_taps, inputs - first);
    for (int tap = 0; tap < taps; tap += ExactFilter::kTapsAtOnce) {
      const auto first_weights = pair_of(words, weights + tap),
                 next_weights = pair_of(words, weights + tap + 2);
      for (size_t i = 0; i < kVectors; ++i) {
        const auto pixels = load_rows(bytes, &in[i * kRows], ptrdiff_t{3} * (first + tap));
        const auto first_pixels = hn::BitCast(shorts, hn::TableLookupBytesOr0(pixels, first_two));
        const auto next_pixels = hn::BitCast(shorts, hn::TableLookupBytesOr0(pixels, next_two));
        sums[i] = add_pairs(words, first_pixels, first_weights, sums[i]);
        sums[i] = add_pairs(words, next_pixels, next_weights, sums[i]);
        if constexpr (kHasFine) {
          const int16_t* fine = fine_weights + x * all_taps + tap;
          fine_sums[i] = add_pairs(words, first_pixels, pair_of(words, fine), fine_sums[i]);
          fine_sums[i] = add_pairs(words, next_pixels, pair_of(words, fine + 2), fine_sums[i]);
        }
      }
    }
    for (size_t i = 0; i < kVectors; ++i) {
      if constexpr (kHasFine) sums[i] += hn::ShiftRight<ExactFilter::kFineBits>(fine_sums[i]);
      std::array<uint8_t, 4 * kRows> pixels;
      hn::StoreU(hn::DemoteTo(results, hn::ShiftRightSame(sums[i], precision)), results, pixels.data());
      for (size_t row = 0; row < kRows; ++row) std::memcpy(out[i * kRows + row] + 3 * x, &pixels[4 * row], 4);
    }
  }
}

// `count` is a multiple of 64. With an odd number of taps, the weight after the last is 0.
template <bool kHasFine>
void weigh_columns(RgbImage rows, const ExactFilter& filter, size_t output, int taps, size_t count,
                   uint8_t* HWY_RESTRICT out) {
  const int precision = filter.precision;
  const int16_t* weights = &filter.weights[output * filter.taps];
  const int16_t* fine_weights = kHasFine ? &filter.fine_weights[output * filter.taps] : nullptr;
  const hn::CappedTag<int32_t, 16> words;
  const hn::Repartition<int16_t, decltype(words)> shorts;
  const hn::Rebind<uint8_t, decltype(words)> bytes;
  constexpr size_t kLanes = hn::MaxLanes(words), kVectors = 4;
  for (size_t x = 0; x < count; x += kVectors * kLanes) {
    hn::Vec<decltype(words)> sums[kVectors], fine_sums[kVectors];
    for (auto& sum : sums) sum = hn::Set(words, 1 << (precision - 1));
    for (auto& sum : fine_sums) sum = hn::Zero(words);
    for (int tap = 0; tap < taps; tap += 2) {
      const uint8_t* upper = rows.data + tap * rows.stride + x;
      const uint8_t* lower = tap + 1 < taps ? upper + rows.stride : upper;
      const auto pair = pair_of(words, weights + tap);
      for (size_t i = 0; i < kVectors; ++i) {
        const auto both =
            hn::Or(hn::PromoteTo(words, hn::LoadU(bytes, upper + i * kLanes)),
                   hn::ShiftLeft<16>(hn::PromoteTo(words, hn::LoadU(bytes, lower + i * kLanes))));
        sums[i] = add_pairs(words, hn::BitCast(shorts, both), pair, sums[i]);
        if constexpr (kHasFine)
          fine_sums[i] =
              add_pairs(words, hn::BitCast(shorts, both), pair_of(words, fine_weights + tap), fine_sums[i]);
      }
    }
    for (size_t i = 0; i < kVectors; ++i) {
      if constexpr (kHasFine) sums[i] += hn::ShiftRight<ExactFilter::kFineBits>(fine_sums[i]);
      hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRightSame(sums[i], precision)), bytes, out + x + i * kLanes);
    }
  }
}

void resample_rows(const FourRows& in, int inputs, const ExactFilter& filter,
                   const std::array<uint8_t*, 4>& out) {
  (filter.fine_weights.empty() ? weigh_rows<false> : weigh_rows<true>)(in, inputs, filter, out);
}

void resample_columns(RgbImage rows, const ExactFilter& filter, size_t output, int taps, size_t count,
                      uint8_t* out) {
  (filter.fine_weights.empty() ? weigh_columns<false> : weigh_columns<true>)(rows, filter, output, taps,
                                                                             count, out);
}

#endif

}  // namespace shmt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shmt {

HWY_EXPORT(resample_rows);
HWY_EXPORT(resample_columns);

ExactResizer::ExactResizer(Size from, Size to, Resampling resampling, Window window)
    : second_(resampling.starts_with_height(from, to)
                  ? std::make_unique<ExactResizer>(Size{window.size.height, from.width},
                                                   Size{window.size.height, to.width}, resampling,
                                                   Window{0, window.left, window.size})
                  : nullptr),
      from_(from),
      size_{window.size.height, second_ ? from.width : window.size.width},
      horizontal_(resampling, from.width, second_ ? from.width : to.width, second_ ? 0 : window.left,
                  size_.width),
      vertical_(resampling, from.height, to.height, window.top, size_.height),
      first_row_(vertical_.first.front()) {}

void ExactResizer::add_rows(RgbImage rows, int top, int count) {
  const int end_row = std::min(vertical_.first.back() + std::max(vertical_.taps, 1), from_.height);
  if (narrowed_.size().pixels() == 0) narrowed_ = Picture({end_row - first_row_, size_.width});
  const int begin = std::max(top, first_row_), end = std::min(top + count, end_row);
  if (horizontal_.is_identity) {
    for (int y = begin; y < end; ++y)
      std::copy_n(rows.from(y - top, horizontal_.first.front()).data, 3 * size_.width,
                  narrowed_.row(y - first_row_));
    return;
  }
  for (int y = begin; y < end; y += 4) {
    std::array<const uint8_t*, 4> in{};
    std::array<uint8_t*, 4> out{};
    for (int i = 0; i < 4; ++i) {
      const int row = std::min(y + i, end - 1);
      in[i] = rows.from(row - top).data;
      out[i] = narrowed_.row(row - first_row_);
    }
    HWY_DYNAMIC_DISPATCH(resample_rows)(in, from_.width, horizontal_, out);
  }
}

Picture ExactResizer::finish() {
  Picture result = finish_columns();
  if (second_) return second_->resize(result.view());
  return result;
}

Picture ExactResizer::finish_columns() {
  if (vertical_.is_identity) return std::exchange(narrowed_, {});
  Picture result(size_);
  for (int y = 0; y < size_.height; ++y) {
    HWY_DYNAMIC_DISPATCH(resample_columns)
    (narrowed_.view().from(vertical_.first[y] - first_row_), vertical_, y, vertical_.taps_of(y),
     result.stride(), result.row(y));
  }
  return result;
}

}  // namespace shmt
#endif
