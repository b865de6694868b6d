#include "features/audio/samples.hpp"

#include <algorithm>

#include "features/audio/log_mel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "features/audio/samples.cpp"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include "features/audio/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace shmt::audio::HWY_NAMESPACE {
namespace {

// The compiler vectorises these loops where the channel count is a constant; 0 stands for any count.
template <typename Sample, int Channels>
void draw(const Block& block, std::optional<int> channel, float* HWY_RESTRICT out) {
  constexpr bool kIsInteger = std::is_integral_v<Sample>;
  constexpr float kScale = kIsInteger ? 1.0F / 32768 : 1.0F;
  const int channels = Channels > 0 ? Channels : block.channels;
  const int64_t frames = block.frames;
  const Sample* HWY_RESTRICT in = static_cast<const Sample*>(block.data) + channel.value_or(0);
  if (channel || channels == 1) {
    for (int64_t i = 0; i < frames; ++i) out[i] = kScale * in[i * channels];
    return;
  }
  for (int64_t i = 0; i < frames; ++i) {
    std::conditional_t<kIsInteger, int32_t, float> sum = in[i * channels];
    for (int other = 1; other < channels; ++other) sum += in[i * channels + other];
    out[i] = kScale * sum / channels;
  }
}

template <typename Sample>
void draw(const Block& block, std::optional<int> channel, float* out) {
  if (block.channels == 1) return draw<Sample, 1>(block, channel, out);
  if (block.channels == 2) return draw<Sample, 2>(block, channel, out);
  if (block.channels == 4) return draw<Sample, 4>(block, channel, out);
  draw<Sample, 0>(block, channel, out);
}

template <shmt_dtype Dtype>
void store_as(std::span<const float> samples, std::byte* bytes) {
  auto* out = reinterpret_cast<Element<Dtype>*>(bytes);
  const size_t whole = samples.size() / kLanes * kLanes;
  for (size_t i = 0; i < whole; i += kLanes) store<Dtype>(hn::LoadU(Floats(), samples.data() + i), out + i);
  float tail[kLanes] = {};
  std::ranges::copy(samples.subspan(whole), tail);
  store_first<Dtype>(hn::LoadU(Floats(), tail), samples.size() - whole, out + whole);
}

}  // namespace

bool draw_kernel(const Block& block, std::optional<int> channel, float* out) {
  if (block.is_int16) {
    draw<int16_t>(block, channel, out);
    return true;
  }
  draw<float>(block, channel, out);
  int32_t largest = 0;  // compared as bits, by which NaN is the largest of all
  for (int64_t i = 0; i < block.frames; ++i)
    largest = std::max(largest, std::bit_cast<int32_t>(out[i]) & INT32_MAX);
  return largest <= std::bit_cast<int32_t>(kMaxAmplitude);
}

void store_kernel(std::span<const float> samples, shmt_dtype dtype, std::byte* out) {
  if (dtype == SHMT_FLOAT16) return store_as<SHMT_FLOAT16>(samples, out);
  if (dtype == SHMT_BFLOAT16) return store_as<SHMT_BFLOAT16>(samples, out);
  store_as<SHMT_FLOAT32>(samples, out);
}

}  // namespace shmt::audio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shmt::audio {

HWY_EXPORT(draw_kernel);
HWY_EXPORT(store_kernel);

bool draw_channel(const Block& block, std::optional<int> channel, float* out) {
  return HWY_DYNAMIC_DISPATCH(draw_kernel)(block, channel, out);
}

void store_samples(std::span<const float> samples, shmt_dtype dtype, std::byte* out) {
  HWY_DYNAMIC_DISPATCH(store_kernel)(samples, dtype, out);
}

}  // namespace shmt::audio
#endif
