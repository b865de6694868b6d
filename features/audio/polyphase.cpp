#include "features/audio/polyphase.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <tuple>

#include "features/audio/resampler.hpp"
#include "libshm/base/error.hpp"

namespace shmt::audio {
namespace {

// `weight(phase, input)` counts inputs from the period's first, and is zero further than `reach` inputs from
// the phase's place.
Polyphase tabulate(int up, int down, int reach, const auto& weight) {
  constexpr int kAtOnce = Polyphase::kTapsAtOnce;
  Polyphase filter{.up = up, .down = down, .lead = reach, .taps = (2 * reach / kAtOnce + 1) * kAtOnce};
  filter.span = down + filter.taps;
  for (int phase = 0; phase < up; ++phase) {
    const auto first = static_cast<int>(int64_t{phase} * down / up);
    filter.firsts.push_back(first);
    for (int tap = 0; tap < filter.taps; ++tap) filter.weights.push_back(weight(phase, first - reach + tap));
  }
  return filter;
}

// A sinc under a Hann window. torchaudio's rounding shows in a log-mel, so each step has its precision:
// transforms.Resample has only the phase in float, and functional.resample has everything.
template <typename Real>
Polyphase torchaudio_filter(int up, int down) {
  constexpr int kCrossings = 6;
  constexpr Real kPi = std::numbers::pi_v<Real>;
  const double cutoff = std::min(up, down) * 0.99;
  const auto weight = [&](int phase, int input) {
    const float shift = static_cast<float>(-phase) / static_cast<float>(up);
    const Real time =
        (shift + static_cast<Real>(input) / static_cast<Real>(down)) * static_cast<Real>(cutoff);
    if (std::abs(time) >= kCrossings) return 0.0F;
    const Real angle = time * kPi;
    const Real root = std::cos(angle / kCrossings / 2);
    const Real sinc = angle == 0 ? 1 : std::sin(angle) / angle;
    return static_cast<float>(sinc * (root * root * static_cast<Real>(cutoff / down)));
  };
  Polyphase filter = tabulate(up, down, static_cast<int>(std::ceil(kCrossings * down / cutoff)), weight);
  filter.counts_in_float = true;
  return filter;
}

// resample_poly's default: a sinc under a Kaiser window, whose weights add up to 1.
Polyphase scipy_filter(int up, int down) {
  constexpr int kCrossings = 10;
  constexpr double kBeta = 5;
  const int half = kCrossings * std::max(up, down);
  std::vector<double> side(half + 1);
  for (int i = 0; i <= half; ++i) {
    const double place = static_cast<double>(i) / half;
    const double angle = std::numbers::pi * kCrossings * place;
    side[i] =
        (i == 0 ? 1 : std::sin(angle) / angle) * std::cyl_bessel_i(0, kBeta * std::sqrt(1 - place * place));
  }
  const double total = 2 * std::accumulate(side.begin(), side.end(), 0.0) - side[0];
  return tabulate(up, down, half / up + 1, [&](int phase, int input) {
    const int64_t distance = std::abs(int64_t{phase} * down - int64_t{input} * up);
    return distance > half ? 0 : static_cast<float>(side[distance] / total) * static_cast<float>(up);
  });
}

Polyphase design(RateConversion method, int from, int to) {
  // Beyond this torchaudio's own table takes gigabytes, and vLLM changes the ratio.
  constexpr int64_t kMostPairs = int64_t{1} << 24;
  const int up = to / std::gcd(from, to);
  const int down = from / std::gcd(from, to);
  if (int64_t{up} * down > kMostPairs) {
    fail(SHMT_UNSUPPORTED,
         "this resampler does not go from {} to {} Hz, which have too few common factors (use soxr)", from,
         to);
  }
  if (method == RateConversion::kScipy) return scipy_filter(up, down);
  return method == RateConversion::kTorchaudio ? torchaudio_filter<double>(up, down)
                                               : torchaudio_filter<float>(up, down);
}

}  // namespace

int64_t Polyphase::length_for(int64_t frames) const {
  if (!counts_in_float) return resampled_length(frames, down, up);
  const auto rounded = static_cast<float>(static_cast<double>(frames * up) / down);
  return std::min(static_cast<int64_t>(std::ceil(rounded)), (frames / down + 1) * up);
}

std::shared_ptr<const Polyphase> polyphase_filter(RateConversion method, int from, int to) {
  thread_local std::shared_ptr<const Polyphase> last;
  thread_local std::tuple<RateConversion, int, int> last_asked;
  if (const std::tuple asked(method, from, to); !last || asked != last_asked) {
    last = std::make_shared<Polyphase>(design(method, from, to));
    last_asked = asked;
  }
  return last;
}

}  // namespace shmt::audio
