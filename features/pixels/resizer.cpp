#include "features/pixels/resizer.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "features/pixels/exact_filter.hpp"
#include "features/pixels/frames.hpp"
#include "libshm/base/units.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "features/pixels/resizer.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>  // before highway.h
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shmt::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

// The vertical pass comes first: it is the one that sees every input byte, and it needs no shuffle. `count`
// is a multiple of 64. The CPU's prefetcher cannot follow so many rows, so this prefetches those of the next
// call.
void blend_rows(RgbImage image, const float* weights, int taps, int rows_ahead, size_t count,
                float* HWY_RESTRICT out) {
  const hn::CappedTag<float, 16> d;
  const hn::Rebind<int32_t, decltype(d)> words;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  const size_t n = hn::Lanes(d);
  for (size_t x = 0; x < count; x += 4 * n) {
    for (int row = taps; x % 64 == 0 && row < taps + rows_ahead; ++row)
      hwy::Prefetch(image.data + row * image.stride + x);
    auto sum0 = hn::Zero(d), sum1 = sum0, sum2 = sum0, sum3 = sum0;
    for (int tap = 0; tap < taps; ++tap) {
      const uint8_t* in = image.data + tap * image.stride + x;
      const auto weight = hn::Set(d, weights[tap]);
      sum0 = hn::MulAdd(weight, hn::ConvertTo(d, hn::PromoteTo(words, hn::LoadU(bytes, in))), sum0);
      sum1 = hn::MulAdd(weight, hn::ConvertTo(d, hn::PromoteTo(words, hn::LoadU(bytes, in + n))), sum1);
      sum2 = hn::MulAdd(weight, hn::ConvertTo(d, hn::PromoteTo(words, hn::LoadU(bytes, in + 2 * n))), sum2);
      sum3 = hn::MulAdd(weight, hn::ConvertTo(d, hn::PromoteTo(words, hn::LoadU(bytes, in + 3 * n))), sum3);
    }
    hn::StoreU(sum0, d, out + x);
    hn::StoreU(sum1, d, out + x + n);
    hn::StoreU(sum2, d, out + x + 2 * n);
    hn::StoreU(sum3, d, out + x + 3 * n);
  }
}

// The horizontal pass, over four rows that share each weight. A vector is one pixel, with a lane to spare.
void blend_columns(const float* rows, size_t stride, const CubicFilter& filter, float* HWY_RESTRICT rgbx) {
  const hn::CappedTag<float, 4> d;
  const size_t width = filter.first.size();
  const int* first = filter.first.data();
  const float* weights = filter.weights.data();
  const int taps = filter.taps;
  for (size_t x = 0; x < width; ++x, weights += taps) {
    for (size_t channel = 0; channel < 3; channel += hn::Lanes(d)) {
      auto sum0 = hn::Zero(d), sum1 = sum0, sum2 = sum0, sum3 = sum0;
      const float* in = rows + 3 * first[x] + channel;
      for (int tap = 0; tap < taps; ++tap, in += 3) {
        const auto weight = hn::Set(d, weights[tap]);
        sum0 = hn::MulAdd(weight, hn::LoadU(d, in), sum0);
        sum1 = hn::MulAdd(weight, hn::LoadU(d, in + stride), sum1);
        sum2 = hn::MulAdd(weight, hn::LoadU(d, in + 2 * stride), sum2);
        sum3 = hn::MulAdd(weight, hn::LoadU(d, in + 3 * stride), sum3);
      }
      float* out = rgbx + 4 * x + channel;
      hn::StoreU(sum0, d, out);
      hn::StoreU(sum1, d, out + 4 * width);
      hn::StoreU(sum2, d, out + 8 * width);
      hn::StoreU(sum3, d, out + 12 * width);
    }
  }
}

// Rounds to nearest even and clamps. `count` is a multiple of 16.
void round_to_bytes(const float* values, size_t count, uint8_t* HWY_RESTRICT out) {
  const hn::CappedTag<float, 16> d;
  const hn::Rebind<uint8_t, decltype(d)> bytes;
  for (size_t i = 0; i < count; i += hn::Lanes(d)) {
    hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(hn::LoadU(d, values + i))), bytes, out + i);
  }
}

void split_channels(const uint8_t* HWY_RESTRICT rgbx, size_t pixels, Planes planes) {
  const hn::CappedTag<uint8_t, 16> d;
  size_t x = 0;
  for (; x + hn::Lanes(d) <= pixels; x += hn::Lanes(d)) {
    hn::Vec<decltype(d)> red, green, blue, spare;
    hn::LoadInterleaved4(d, rgbx + 4 * x, red, green, blue, spare);
    hn::StoreU(red, d, planes.data + x);
    hn::StoreU(green, d, planes.data + planes.plane_stride + x);
    hn::StoreU(blue, d, planes.data + 2 * planes.plane_stride + x);
  }
  for (; x < pixels; ++x) {
    for (int channel = 0; channel < 3; ++channel)
      planes.data[channel * planes.plane_stride + x] = rgbx[4 * x + channel];
  }
}

void drop_spare_channel(const uint8_t* HWY_RESTRICT rgbx, size_t pixels, uint8_t* HWY_RESTRICT rgb) {
  const hn::CappedTag<uint8_t, 16> d;
  size_t x = 0;
  for (; x + hn::Lanes(d) <= pixels; x += hn::Lanes(d)) {
    hn::Vec<decltype(d)> red, green, blue, spare;
    hn::LoadInterleaved4(d, rgbx + 4 * x, red, green, blue, spare);
    hn::StoreInterleaved3(red, green, blue, d, rgb + 3 * x);
  }
  for (; x < pixels; ++x) std::copy_n(rgbx + 4 * x, 3, rgb + 3 * x);
}

}  // namespace shmt::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shmt {

HWY_EXPORT(blend_rows);
HWY_EXPORT(blend_columns);
HWY_EXPORT(round_to_bytes);
HWY_EXPORT(split_channels);
HWY_EXPORT(drop_spare_channel);

namespace {

constexpr int kRowsAtOnce = 4;
constexpr size_t kLineBytes = 64;
constexpr size_t kLineFloats = kLineBytes / sizeof(float);

size_t row_values(Size size) { return round_up(3 * size.width, 64); }

// One more cache line holds the spare lane of the last pixel, and keeps the rows out of one cache set.
size_t row_stride(Size size) { return row_values(size) + kLineFloats; }

}  // namespace

CubicFilter::CubicFilter(int inputs, int outputs) : first(outputs) {
  const double scale = static_cast<double>(inputs) / outputs;
  const double stretch = std::max(scale, 1.0);
  taps = inputs == outputs ? 1 : std::min(inputs, static_cast<int>(std::ceil(4 * stretch)));
  weights.resize(static_cast<size_t>(outputs) * taps);
  for (int i = 0; i < outputs; ++i) {
    const double centre = scale * (i + 0.5) - 0.5;
    first[i] = taps == 1
                   ? std::min(i, inputs - 1)
                   : std::clamp(static_cast<int>(std::floor(centre - 2 * stretch)) + 1, 0, inputs - taps);
    const auto weight = [&](int tap) {
      return weight_at(Filter::kBicubic, (first[i] + tap - centre) / stretch);
    };
    double sum = 0;
    for (int tap = 0; tap < taps; ++tap) sum += weight(tap);
    for (int tap = 0; tap < taps; ++tap) weights[i * taps + tap] = static_cast<float>(weight(tap) / sum);
  }
}

Resizer::Resizer(Size from, Size to)
    : from_(from),
      to_(to),
      vertical_(from.height, to.height),
      horizontal_(from.width, to.width),
      blended_(kRowsAtOnce * row_stride(from) + kLineFloats),
      rgbx_(kRowsAtOnce * 4 * to.width),
      rounded_(rgbx_.size()) {}

void Resizer::resize_planar(RgbImage image, uint8_t* planes) {
  for (int y = 0; y < to_.height; y += kRowsAtOnce) {
    const int rows = std::min(kRowsAtOnce, to_.height - y);
    blend(image, y, rows);
    const Planes band{planes + static_cast<ptrdiff_t>(y) * to_.width, to_.pixels()};
    HWY_DYNAMIC_DISPATCH(split_channels)(rounded_.data(), rows * to_.width, band);
  }
}

void Resizer::resize_interleaved(RgbImage image, uint8_t* rgb) {
  const ptrdiff_t row_bytes = 3 * to_.width;
  if (from_ == to_) return write_frame(image, to_, true, reinterpret_cast<std::byte*>(rgb));
  for (int y = 0; y < to_.height; y += kRowsAtOnce) {
    const int rows = std::min(kRowsAtOnce, to_.height - y);
    blend(image, y, rows);
    HWY_DYNAMIC_DISPATCH(drop_spare_channel)(rounded_.data(), rows * to_.width, rgb + y * row_bytes);
  }
}

void Resizer::blend(RgbImage image, int top, int rows) {
  void* start = blended_.data();
  size_t room = blended_.size() * sizeof(float);
  auto* blended = static_cast<float*>(std::align(kLineBytes, room - kLineBytes, start, room));
  const size_t stride = row_stride(from_);

  for (int y = top; y < top + rows; ++y) {
    const RgbImage window{image.data + vertical_.first[y] * image.stride, image.stride};
    const int ahead = vertical_.first[std::min(y + 1, to_.height - 1)] - vertical_.first[y];
    const float* weights = &vertical_.weights[y * vertical_.taps];
    HWY_DYNAMIC_DISPATCH(blend_rows)
    (window, weights, vertical_.taps, ahead, row_values(from_), blended + (y - top) * stride);
  }
  HWY_DYNAMIC_DISPATCH(blend_columns)(blended, stride, horizontal_, rgbx_.data());
  HWY_DYNAMIC_DISPATCH(round_to_bytes)(rgbx_.data(), rgbx_.size(), rounded_.data());
}

}  // namespace shmt
#endif
