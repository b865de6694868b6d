#include "features/audio/polyphase.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "features/audio/polyphase_kernel.cpp"
#include <hwy/foreach_target.h>
// Must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace shmt::audio::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// A phase's weights are loaded once for all of these periods, whose sums do not wait for each other.
template <int Periods>
HWY_INLINE void run_periods(const Polyphase& filter, const float* in, float* HWY_RESTRICT out) {
  const hn::CappedTag<float, Polyphase::kTapsAtOnce> floats;
  const int up = filter.up;
  const int down = filter.down;
  const int taps = filter.taps;
  const float* weights = filter.weights.data();
  for (int phase = 0; phase < up; ++phase, weights += taps) {
    const float* first = in + filter.firsts[phase];
    hn::Vec<decltype(floats)> sums[Periods];
    for (auto& sum : sums) sum = hn::Zero(floats);
    for (int tap = 0; tap < taps; tap += hn::Lanes(floats)) {
      const auto weight = hn::LoadU(floats, weights + tap);
      for (int i = 0; i < Periods; ++i)
        sums[i] = hn::MulAdd(weight, hn::LoadU(floats, first + i * down + tap), sums[i]);
    }
    for (int i = 0; i < Periods; ++i) out[i * up + phase] = hn::GetLane(hn::SumOfLanes(floats, sums[i]));
  }
}

}  // namespace

void polyphase_kernel(const Polyphase& filter, const float* in, int64_t periods, float* out) {
  constexpr int kAtOnce = 4;
  int64_t done = 0;
  for (; done + kAtOnce <= periods; done += kAtOnce)
    run_periods<kAtOnce>(filter, in + done * filter.down, out + done * filter.up);
  for (; done < periods; ++done) run_periods<1>(filter, in + done * filter.down, out + done * filter.up);
}

}  // namespace shmt::audio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace shmt::audio {

HWY_EXPORT(polyphase_kernel);

void run_polyphase(const Polyphase& filter, const float* in, int64_t periods, float* out) {
  HWY_DYNAMIC_DISPATCH(polyphase_kernel)(filter, in, periods, out);
}

}  // namespace shmt::audio
#endif
