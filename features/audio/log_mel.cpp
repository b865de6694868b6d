#include "features/audio/log_mel.hpp"

#include <algorithm>

#include "features/audio/mel_bank.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "features/audio/log_mel.cpp"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include "features/audio/power_spectrum-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shmt::audio::HWY_NAMESPACE {
namespace {

// On the output's scale, which is log10(power) / 4 + 1.
constexpr float kSilence = -1.5F;   // a power of 1e-10
constexpr float kDynamicRange = 2;  // 80 dB

// log10(power) / 4 + 1, to 2e-7. Zero and subnormal powers come out far below kSilence.
HWY_INLINE V to_level(V power) {
  constexpr int32_t kRootHalfBits = 0x3f3504f3;
  const auto bits = hn::BitCast(Ints(), power);
  const auto exponent = hn::ShiftRight<23>(bits - hn::Set(Ints(), kRootHalfBits));
  const V x = hn::BitCast(Floats(), bits - hn::ShiftLeft<23>(exponent)) - splat(1);
  // A least-squares fit of log10(1 + x) / 4 / x, for 1 + x between the roots of 1/2 and 2.
  V series = splat(0.0124306835F);
#pragma GCC unroll 6
  for (const float coefficient :
       {-0.0203892664F, 0.0224463316F, -0.0270327907F, 0.0361538813F, -0.054288381F, 0.10857407F}) {
    series = hn::MulAdd(series, x, splat(coefficient));
  }
  return hn::MulAdd(series, x, hn::MulAdd(hn::ConvertTo(Floats(), exponent), splat(0.0752574989F), splat(1)));
}

// The samples of a batch that reaches past either end of the signal.
void copy_edge(std::span<const float> samples, int64_t padded, int64_t first, float* out) {
  for (int i = 0; i < kBatchSamples; ++i) {
    int64_t at = std::abs(first + i);
    while (at >= padded) at = std::abs(2 * (padded - 1) - at);
    out[i] = at < std::ssize(samples) ? samples[at] : 0;
  }
}

// Raises values to `floor`. Rounding keeps order, so this gives the same after narrowing as before it.
HWY_INLINE void raise_to(float floor, float* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) values[i] = values[i] < floor ? floor : values[i];
}

HWY_INLINE void raise_to(uint16_t floor, uint16_t* values, int64_t count) {
  // As unsigned numbers, negative floats lie above all others and in reverse order.
  if ((floor & 0x8000) != 0) {
    for (int64_t i = 0; i < count; ++i) values[i] = values[i] > floor ? floor : values[i];
  } else {
    for (int64_t i = 0; i < count; ++i)
      values[i] = static_cast<int16_t>(values[i]) < floor ? floor : values[i];
  }
}

// Levels go straight to `out`, and a second pass applies the floor, which depends on the loudest of them.
template <shmt_dtype Dtype>
void log_mel_as(std::span<const float> samples, const LogMelShape& shape, std::byte* bytes) {
  auto* const out = reinterpret_cast<Element<Dtype>*>(bytes);
  const MelBank& bank = mel_bank(shape.mels);
  const int64_t length = std::ssize(samples);
  const int64_t width = shape.width;
  // Later frames hold only padding. A frame past `width` is not written, but may be the loudest.
  const int64_t frames =
      std::min((length + kFrameSamples / 2 + kHop - 1) / kHop, shape.padded_samples / kHop);

  V power[kBins];
  float edge[kBatchSamples];
  V loudest = splat(kSilence);
  for (int64_t frame = 0; frame < frames; frame += kLanes) {
    const int64_t first = frame * kHop - kFrameSamples / 2;
    const bool inside = first >= 0 && first + kBatchSamples <= length;
    if (!inside) copy_edge(samples, shape.padded_samples, first, edge);
    power_spectrum(inside ? samples.data() + first : edge, power);

    V batch_loudest = splat(kSilence);
    const float* weight = bank.weights.data();
    int64_t at = frame;
    for (const MelBank::Band band : bank.bands) {
      V energy = hn::Zero(Floats());
      for (int i = 0; i < band.bins; ++i)
        energy = hn::MulAdd(splat(*weight++), power[band.first_bin + i], energy);
      const V level = to_level(energy);
      batch_loudest = hn::Max(batch_loudest, level);
      if (frame < width) store_first<Dtype>(level, width - frame, out + at);
      // The CPU's own prefetcher cannot follow this many rows.
      if (frame + 3 * kLanes < width) __builtin_prefetch(out + at + 3 * kLanes, 1, 2);
      at += width;
    }
    const auto real = hn::FirstN(Floats(), std::min<int64_t>(frames - frame, kLanes));
    loudest = hn::IfThenElse(real, hn::Max(loudest, batch_loudest), loudest);
  }

  Element<Dtype> floor[kLanes];
  store<Dtype>(hn::Max(hn::MaxOfLanes(Floats(), loudest) - splat(kDynamicRange), splat(kSilence)), floor);
  const int64_t written = std::min(frames, width);
  for (int mel = 0; mel < shape.mels; ++mel) {
    raise_to(floor[0], out + mel * width, written);
    std::fill(out + mel * width + written, out + (mel + 1) * width, floor[0]);
  }
}

}  // namespace

void log_mel_kernel(std::span<const float> samples, const LogMelShape& shape, shmt_dtype dtype,
                    std::byte* out) {
  if (dtype == SHMT_FLOAT16) return log_mel_as<SHMT_FLOAT16>(samples, shape, out);
  if (dtype == SHMT_BFLOAT16) return log_mel_as<SHMT_BFLOAT16>(samples, shape, out);
  log_mel_as<SHMT_FLOAT32>(samples, shape, out);
}

}  // namespace shmt::audio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shmt::audio {

HWY_EXPORT(log_mel_kernel);

void log_mel(std::span<const float> samples, const LogMelShape& shape, shmt_dtype dtype, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(log_mel_kernel)(samples, shape, dtype, out);
}

}  // namespace shmt::audio
#endif
