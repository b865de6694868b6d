#pragma once

#include <memory>

#include "features/audio/track.hpp"
#include "features/recipe/audio_recipe.hpp"

namespace shmt::audio {

// Brings one track to another rate piece by piece, with the result that its library gives at once.
class Resampler {
 public:
  Resampler() = default;
  Resampler(const Resampler&) = delete;
  Resampler& operator=(const Resampler&) = delete;
  virtual ~Resampler() = default;

  // Where to put the next `frames`, for feed().
  float* input(int64_t frames) { return input_.room_for(frames); }
  virtual void feed(int64_t frames, Track& out) = 0;

  // Appends what the filter still holds.
  virtual void finish(Track& out) = 0;

 protected:
  Track input_;
};

// Throws Unsupported for rates that the method is not reproduced at.
std::unique_ptr<Resampler> make_resampler(RateConversion method, int from, int to);

// How many samples at the rate `to` stand for `frames` at the rate `from`, rounded up.
int64_t resampled_length(int64_t frames, int from, int to);

}  // namespace shmt::audio
