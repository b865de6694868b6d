#include "features/pixels/exact_kernels.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "features/pixels/exact_kernels.cpp"
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shmt::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_SCALAR

// With the filter's weights from `at` on.
HWY_INLINE uint8_t weighted(const uint8_t* in, ptrdiff_t step, const auto& filter, size_t at, int taps) {
  int32_t sum = 1 << (filter.precision - 1), fine_sum = 0;
  for (int tap = 0; tap < taps; ++tap) {
    sum += filter.weights[at + tap] * in[tap * step];
    if (!filter.fine_weights.empty()) fine_sum += filter.fine_weights[at + tap] * in[tap * step];
  }
  sum += fine_sum >> ExactFilter::kFineBits;
  return static_cast<uint8_t>(std::clamp(sum >> filter.precision, 0, 255));
}

void resample_rows(RgbImage rows, Size size, const PairedFilter& filter, const Picture& out) {
  for (int y = 0; y < size.height; ++y) {
    for (size_t value = 0; value < 3 * filter.first_pair.size(); ++value) {
      const int first = 2 * filter.first_pair[value / 3], taps = 2 * filter.pairs;
      out.row(y)[value] = weighted(rows.from(y, first).data + value % 3, 3, filter, value / 3 * taps,
                                   std::min(taps, size.width - first));
    }
  }
}

void resample_columns(RgbImage rows, const ExactFilter& filter, size_t output, int taps, size_t count,
                      uint8_t* out) {
  for (size_t x = 0; x < count; ++x)
    out[x] = weighted(rows.data + x, rows.stride, filter, output * filter.taps, taps);
}

#else

// Adds the products of neighbouring 16-bit lanes to `sum`.
template <typename Tag, typename Shorts>
HWY_INLINE auto add_pairs(Tag words, Shorts values, Shorts weights, hn::Vec<Tag> sum) {
  auto other = hn::Zero(words);
  const auto some = hn::ReorderWidenMulAccumulate(words, values, weights, hn::Zero(words), other);
  return sum + hn::RearrangeToOddPlusEven(some, other);
}

template <typename Tag>
HWY_INLINE auto pair_of(Tag words, const int16_t* weights) {
  int32_t pair = 0;
  std::memcpy(&pair, weights, sizeof pair);
  return hn::BitCast(hn::Repartition<int16_t, Tag>(), hn::Set(words, pair));
}

// Along the rows, each 32-bit lane works on a row of its own, so that all lanes share their weights. The
// pixels get there and back by way of four vectors, in which each 16 bytes hold four pixels of one row.
using Words = hn::CappedTag<int32_t, kStripRows>;
using Bytes = hn::Repartition<uint8_t, Words>;
using Lanes = hn::Vec<Words>;
constexpr size_t kRows = hn::MaxLanes(Words());
constexpr uint8_t kNone = 0x80;

// From every fourth row.
template <typename Tag>
HWY_INLINE auto load_blocks(Tag bytes, const uint8_t* const* rows, ptrdiff_t offset) {
  if constexpr (hn::MaxLanes(Tag()) == 16) {
    return hn::LoadU(bytes, rows[0] + offset);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(bytes, load_blocks(half, rows + hn::MaxLanes(Tag()) / 8, offset),
                       load_blocks(half, rows, offset));
  }
}

template <typename Tag>
HWY_INLINE void store_blocks(Tag bytes, hn::Vec<Tag> blocks, uint8_t* row, ptrdiff_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 16) {
    hn::StoreU(blocks, bytes, row);
  } else {
    const hn::Half<Tag> half;
    store_blocks(half, hn::LowerHalf(half, blocks), row, stride);
    store_blocks(half, hn::UpperHalf(half, blocks), row + hn::MaxLanes(Tag()) / 8 * stride, stride);
  }
}

HWY_INLINE Lanes shuffled(Lanes lanes, const uint8_t* order) {
  const Bytes bytes;
  return hn::BitCast(Words(),
                     hn::TableLookupBytesOr0(hn::BitCast(bytes, lanes), hn::LoadDup128(bytes, order)));
}

// Within each 16 bytes.
HWY_INLINE void transpose(Lanes* four) {
  const Words words;
  const hn::Repartition<int64_t, Words> halves;
  const auto low = hn::BitCast(halves, hn::InterleaveLower(words, four[0], four[1]));
  const auto high = hn::BitCast(halves, hn::InterleaveUpper(words, four[0], four[1]));
  const auto next_low = hn::BitCast(halves, hn::InterleaveLower(words, four[2], four[3]));
  const auto next_high = hn::BitCast(halves, hn::InterleaveUpper(words, four[2], four[3]));
  four[0] = hn::BitCast(words, hn::InterleaveLower(halves, low, next_low));
  four[1] = hn::BitCast(words, hn::InterleaveUpper(halves, low, next_low));
  four[2] = hn::BitCast(words, hn::InterleaveLower(halves, high, next_high));
  four[3] = hn::BitCast(words, hn::InterleaveUpper(halves, high, next_high));
}

// For each pair of pixels from `left` up to `right`, a vector of its two reds in 16 bits, then of its greens,
// and then of its blues.
HWY_INLINE void spread_pairs(const uint8_t* const* rows, int left, int right, int32_t* HWY_RESTRICT pairs) {
  alignas(16) static constexpr uint8_t kByChannel[16]{0, 3, 6, 9, 1, 4, 7, 10, 2, 5, 8, 11, 0, 0, 0, 0};
  alignas(16) static constexpr uint8_t kFirstTwo[16]{0, kNone, 1, kNone, 4,  kNone, 5,  kNone,
                                                     8, kNone, 9, kNone, 12, kNone, 13, kNone};
  alignas(16) static constexpr uint8_t kNextTwo[16]{2,  kNone, 3,  kNone, 6,  kNone, 7,  kNone,
                                                    10, kNone, 11, kNone, 14, kNone, 15, kNone};
  const Words words;
  for (ptrdiff_t x = left; x < right; x += 4, pairs += 6 * kRows) {
    Lanes four[4];
    for (size_t i = 0; i < 4; ++i)
      four[i] = shuffled(hn::BitCast(words, load_blocks(Bytes(), rows + i, 3 * x)), kByChannel);
    transpose(four);
    for (size_t channel = 0; channel < 3; ++channel) {
      hn::Store(shuffled(four[channel], kFirstTwo), words, pairs + channel * kRows);
      hn::Store(shuffled(four[channel], kNextTwo), words, pairs + (3 + channel) * kRows);
    }
  }
}

// One output, as red, green, blue and a zero.
template <bool kHasFine>
HWY_INLINE Lanes weigh_pairs(const int32_t* pairs, int count, const int16_t* weights,
                             const int16_t* fine_weights, int precision) {
  const Words words;
  const hn::Repartition<int16_t, Words> shorts;
  Lanes sums[3], fine_sums[3];
  for (auto& sum : sums) sum = hn::Set(words, 1 << (precision - 1));
  for (auto& sum : fine_sums) sum = hn::Zero(words);
  for (ptrdiff_t pair = 0; pair < count; ++pair, pairs += 3 * kRows) {
    const auto both = pair_of(words, weights + 2 * pair);
    for (size_t channel = 0; channel < 3; ++channel) {
      const auto values = hn::BitCast(shorts, hn::Load(words, pairs + channel * kRows));
      sums[channel] = add_pairs(words, values, both, sums[channel]);
      if constexpr (kHasFine)
        fine_sums[channel] =
            add_pairs(words, values, pair_of(words, fine_weights + 2 * pair), fine_sums[channel]);
    }
  }
  for (size_t channel = 0; channel < 3; ++channel) {
    if constexpr (kHasFine) sums[channel] += hn::ShiftRight<ExactFilter::kFineBits>(fine_sums[channel]);
    sums[channel] =
        hn::Clamp(hn::ShiftRightSame(sums[channel], precision), hn::Zero(words), hn::Set(words, 255));
  }
  return hn::Or(sums[0], hn::Or(hn::ShiftLeft<8>(sums[1]), hn::ShiftLeft<16>(sums[2])));
}

// Writes kRows rows, and repeats the last input row for those that it lacks.
template <bool kHasFine>
void weigh_rows(RgbImage image, Size size, const PairedFilter& filter, uint8_t* out, ptrdiff_t stride) {
  constexpr size_t kOutputsInCache = 64;
  alignas(16) static constexpr uint8_t kPacked[16]{0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0};
  std::array<const uint8_t*, kRows> rows{};
  for (size_t y = 0; y < kRows; ++y) rows[y] = image.from(std::min<int>(y, size.height - 1)).data;
  // Local copies, because the compiler must assume that the byte stores below could change the originals.
  const int precision = filter.precision, count = filter.pairs;
  const size_t outputs = filter.first_pair.size();
  const int* firsts = filter.first_pair.data();
  const int16_t* weights = filter.weights.data();
  const int16_t* fine_weights = kHasFine ? filter.fine_weights.data() : weights;

  std::vector<int32_t> memory;
  for (size_t begin = 0; begin < outputs; begin += kOutputsInCache) {
    const size_t end = std::min(begin + kOutputsInCache, outputs);
    const int left = firsts[begin] / 2 * 4, right = 2 * (firsts[end - 1] + count);
    memory.resize(std::max(memory.size(), ((right - left + 3) / 4 * 6 + 1) * kRows));
    int32_t* pairs =
        memory.data() + -reinterpret_cast<uintptr_t>(memory.data()) % sizeof(Lanes) / sizeof(int32_t);
    spread_pairs(rows.data(), left, std::min(right, size.width), pairs);  // the rest have no weight
    for (size_t x = begin; x < end; x += PairedFilter::kOutputsAtOnce) {
      Lanes four[4];
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; ++i) {
        const size_t at = (x + i) * 2 * count;
        four[i] = weigh_pairs<kHasFine>(pairs + (firsts[x + i] - left / 2) * 3 * kRows, count, weights + at,
                                        fine_weights + at, precision);
      }
      transpose(four);
      for (ptrdiff_t i = 0; i < 4; ++i)
        store_blocks(Bytes(), hn::BitCast(Bytes(), shuffled(four[i], kPacked)), out + i * stride + 3 * x,
                     stride);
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
  const Words words;
  const hn::Repartition<int16_t, decltype(words)> shorts;
  const hn::Rebind<uint8_t, decltype(words)> bytes;
  constexpr size_t kLanes = kRows, kVectors = 4;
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

void resample_rows(RgbImage rows, Size size, const PairedFilter& filter, const Picture& out) {
  for (int top = 0; top < size.height; top += kRows) {
    (filter.fine_weights.empty() ? weigh_rows<false> : weigh_rows<true>)(rows.from(top),
                                                                         {size.height - top, size.width},
                                                                         filter, out.row(top), out.stride());
  }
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

void weigh_along_rows(RgbImage rows, Size size, const PairedFilter& filter, const Picture& out) {
  HWY_DYNAMIC_DISPATCH(resample_rows)(rows, size, filter, out);
}

void weigh_along_columns(RgbImage rows, const ExactFilter& filter, size_t output, int taps, size_t bytes,
                         uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(resample_columns)(rows, filter, output, taps, bytes, out);
}

}  // namespace shmt
#endif
