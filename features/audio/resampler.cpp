#include "features/audio/resampler.hpp"

#include "features/recipe/audio_recipe.hpp"
#include "libshm/base/error.hpp"

namespace shmt::audio {

int64_t resampled_length(int64_t frames, int rate) {
  return frames / rate * kAudioRate + (frames % rate * kAudioRate + rate - 1) / rate;
}

Resampler::Resampler(int rate, size_t tracks) : rate_(rate), inputs_(tracks) {
  const soxr_io_spec_t io = soxr_io_spec(SOXR_FLOAT32_S, SOXR_FLOAT32_S);
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
  soxr_error_t error = nullptr;
  handle_.reset(soxr_create(rate, kAudioRate, tracks, &error, &io, &quality, &one_thread));
  if (error != nullptr) fail(SHMT_BAD_MEDIA, "cannot resample from {} Hz: {}", rate, error);
}

void Resampler::feed(int64_t frames, std::span<Track> out) {
  std::vector<const float*> in(inputs_.size());
  std::ranges::transform(inputs_, in.begin(), [](const Track& track) { return track.samples().data(); });
  frames_fed_ += frames;
  process(in.data(), frames, out);
}

void Resampler::finish(std::span<Track> out) {
  process(nullptr, 0, out);
  // soxr rounds the length to nearest, and librosa then pads it to the ceiling.
  const int64_t length = resampled_length(frames_fed_, rate_);
  for (Track& track : out) {
    std::fill_n(track.room_for(length - track.size()), length - track.size(), 0.0F);
    track.resize(length);
  }
}

void Resampler::process(const float* const* in, int64_t frames, std::span<Track> out) {
  const int64_t room = resampled_length(frames_fed_, rate_) - out.front().size();
  std::vector<float*> targets(out.size());
  std::ranges::transform(out, targets.begin(), [&](Track& track) { return track.room_for(room + 1); });
  size_t made = 0;
  // Given no place to say how much it took, soxr takes all of the input.
  const soxr_error_t error = soxr_process(handle_.get(), in, frames, nullptr, targets.data(), room, &made);
  if (error != nullptr) fail(SHMT_BAD_MEDIA, "cannot resample from {} Hz: {}", rate_, error);
  for (Track& track : out) track.resize(track.size() + static_cast<int64_t>(made));
}

}  // namespace shmt::audio
