#pragma once

#include <shmtensor/shmtensor.h>

#include <cstdint>
#include <optional>
#include <string>

namespace shmt {

class Options;

inline constexpr int kAudioRate = 16000;
inline constexpr int kMaxAudioChannels = 256;

// What a model's processor does with a clip.
struct AudioPreset {
  const char* name;
  int mels;            // 0 for the samples themselves
  int window_seconds;  // the clip is cut or zero-padded to this; 0 for neither
  bool emits_padding;  // whether the features cover the whole window, or only the clip
  int64_t (*tokens)(int64_t feature_length);

  bool is_waveform() const { return mels == 0; }
};

struct AudioRecipe {
  AudioPreset preset{};
  shmt_dtype dtype = SHMT_FLOAT32;
  std::optional<int> channel;  // the mean of all channels if absent
  double start = 0;            // seconds
  std::optional<double> end;
  std::optional<int64_t> max_samples;  // the lower of max_seconds and the window, at kAudioRate
  bool spatial = false;
  std::optional<int> track;
  bool align = false;      // to the video's clock
  bool normalize = false;  // a waveform, to a mean of 0 and a variance of 1

  std::string canonical_text() const;
};

AudioRecipe parse_audio_recipe(Options& options);

}  // namespace shmt
