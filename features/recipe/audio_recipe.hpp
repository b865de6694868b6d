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
  int window_seconds;  // a shorter clip is zero-padded to this; 0 for none
  bool emits_padding;  // whether the features cover the whole window, or only the clip
  int64_t (*tokens)(int64_t feature_length);
  bool has_long_form = false;  // whether the model takes a clip that is longer than the window

  bool is_waveform() const { return mels == 0; }
  int64_t window_samples() const { return int64_t{window_seconds} * kAudioRate; }
};

// How the sound is kept on the video's clock, by the option `align`.
enum class Alignment : uint8_t {
  kNone,        // false
  kFill,        // absent: silence fills a late start and gaps, where they are more than healthy files have
  kFillAndCut,  // true: also the smallest late start, and sound before the first frame is cut
};

// The options `resampler` and `decoder`, in the order of their names.
enum class RateConversion : uint8_t { kSoxr, kFfmpeg, kTorchaudio, kTorchaudioFunctional, kScipy };
enum class SoundDecoder : uint8_t { kAuto, kTorchcodec, kSoundfile, kAudioread };

struct AudioRecipe {
  AudioPreset preset{};
  shmt_dtype dtype = SHMT_FLOAT32;
  std::optional<int> channel;  // the mean of all channels if absent
  bool downmixes = false;      // by FFmpeg's weights, instead of the mean
  double start = 0;            // seconds
  std::optional<double> end;
  std::optional<int64_t> max_samples;  // at `rate`
  bool splits = false;                 // into pieces as long as the window
  bool spatial = false;
  std::optional<int> track;
  Alignment alignment = Alignment::kFill;
  bool normalize = false;  // a waveform, to a mean of 0 and a variance of 1
  int rate = kAudioRate;   // only a waveform has another
  int added_mels = 0;      // of the features that a waveform comes with
  RateConversion resampling = RateConversion::kSoxr;
  SoundDecoder decoder = SoundDecoder::kAuto;
  std::optional<int64_t> max_decoded_samples;  // of all channels, at the file's rate
  std::optional<double> max_decoded_seconds;

  std::string canonical_text() const;
};

AudioRecipe parse_audio_recipe(Options& options);

}  // namespace shmt
