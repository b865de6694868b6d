#pragma once

#include <optional>
#include <span>
#include <vector>

#include "features/audio/resampler.hpp"
#include "features/audio/source.hpp"
#include "features/recipe/audio_recipe.hpp"

namespace shmt::audio {

// The limits that docs/audio.md lists.
inline constexpr int64_t kMaxClipSamples = int64_t{2} * 3600 * kAudioRate;  // with `spatial`, of all channels

// The part of a source that a recipe asks for, at the recipe's rate.
class Clip {
 public:
  // Decodes it. Throws BadMedia, or InvalidArgument where the recipe does not fit the file.
  Clip(Source& source, const AudioRecipe& recipe);
  // The thread's next clip reuses the memory, because page faults cost more than computing the features.
  ~Clip();

  std::span<const float> mono() const { return tracks_[mono_track_].samples(); }
  std::span<const float> channel(int index) const { return tracks_[index].samples(); }  // with `spatial`
  int channels() const { return channels_; }                                            // of the source
  bool truncated() const { return truncated_; }
  int64_t decoded_frames() const { return position_; }

 private:
  void check_length(int64_t samples) const;
  void check_decoded(int64_t frames, int rate) const;
  void decode(Source& source, int64_t first, int64_t count);
  void append(const Block& block);

  const AudioRecipe& recipe_;
  int channels_;
  std::vector<std::optional<int>> picks_;  // each track's channel, or nullopt for the mean
  size_t mono_track_ = 0;
  std::vector<Track> tracks_;
  std::vector<std::unique_ptr<Resampler>> resamplers_;  // for each track, or none
  int64_t position_ = 0;                                // in the source
  bool truncated_ = false;
};

}  // namespace shmt::audio
