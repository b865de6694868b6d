#include "features/audio/mel_bank.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "features/audio/log_mel.hpp"
#include "features/recipe/audio_recipe.hpp"

namespace shmt::audio {
namespace {

// The scale is linear up to 1 kHz, which is 15 mel, and logarithmic above.
constexpr double kKneeHertz = 1000;
constexpr double kKneeMel = 15;

double log_step() { return std::log(6.4) / 27; }

double to_hertz(double mel) {
  return mel < kKneeMel ? mel * kKneeHertz / kKneeMel : kKneeHertz * std::exp(log_step() * (mel - kKneeMel));
}

}  // namespace

MelBank::MelBank(int mels) {
  const double top_mel = kKneeMel + std::log(kAudioRate / 2.0 / kKneeHertz) / log_step();
  const auto edge = [&](int index) { return to_hertz(top_mel * index / (mels + 1)); };
  for (int mel = 0; mel < mels; ++mel) {
    const double low = edge(mel);
    const double peak = edge(mel + 1);
    const double high = edge(mel + 2);
    Band band{0, 0};
    for (int bin = 0; bin < kBins; ++bin) {
      const double hertz = static_cast<double>(bin) * kAudioRate / kFrameSamples;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      if (height <= 0) continue;
      if (band.bins++ == 0) band.first_bin = bin;
      weights.push_back(static_cast<float>(height * 2 / (high - low)));
    }
    bands.push_back(band);
  }
}

const MelBank& mel_bank(int mels) {
  thread_local std::map<int, MelBank> banks;
  return banks.try_emplace(mels, mels).first->second;
}

}  // namespace shmt::audio
