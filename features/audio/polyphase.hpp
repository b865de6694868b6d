// The resampling filters of torchaudio and SciPy. Each output is a weighted sum of the inputs around it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "features/recipe/audio_recipe.hpp"

namespace shmt::audio {

// A period makes `up` outputs, its phases, and moves on by `down` inputs.
struct Polyphase {
  static constexpr int kTapsAtOnce = 8;

  int up = 1;
  int down = 1;
  int lead = 0;                // inputs that a period reads before its own first one
  int span = 0;                // all that it reads, at least `down`
  int taps = 0;                // weights of each phase, a multiple of kTapsAtOnce
  std::vector<int> firsts;     // each phase's first input within the span
  std::vector<float> weights;  // [up, taps]
  bool counts_in_float = false;

  int64_t length_for(int64_t frames) const;
};

// The thread's last one is kept. Throws Unsupported for rates with too few common factors.
std::shared_ptr<const Polyphase> polyphase_filter(RateConversion method, int from, int to);

// `in` is the start of the first period's span.
void run_polyphase(const Polyphase& filter, const float* in, int64_t periods, float* out);

}  // namespace shmt::audio
