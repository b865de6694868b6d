#pragma once

#include <soxr.h>

#include <span>
#include <vector>

#include "features/audio/track.hpp"
#include "libshm/base/owned.hpp"

namespace shmt::audio {

// Brings tracks to 16 kHz piece by piece, as librosa does at once: soxr at high quality.
class Resampler {
 public:
  Resampler(int rate, size_t tracks);

  // Where to put the next `frames` of one track, for feed().
  float* input(size_t track, int64_t frames) { return inputs_[track].room_for(frames); }
  void feed(int64_t frames, std::span<Track> out);

  // Appends what the filter still holds.
  void finish(std::span<Track> out);

 private:
  void process(const float* const* in, int64_t frames, std::span<Track> out);

  int rate_;
  int64_t frames_fed_ = 0;
  std::vector<Track> inputs_;
  Owned<soxr, soxr_delete> handle_;
};

// How many samples at 16 kHz stand for `frames` at `rate`.
int64_t resampled_length(int64_t frames, int rate);

}  // namespace shmt::audio
