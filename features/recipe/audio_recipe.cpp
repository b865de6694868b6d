#include "features/recipe/audio_recipe.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "libshm/base/error.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {
namespace {

// Part of every cache key: raise it when a recipe's result changes.
constexpr int kAudioAlgorithmVersion = 2;

int64_t qwen2_tokens(int64_t frames) { return (frames + 1) / 4; }
int64_t qwen3_tokens(int64_t frames) { return frames / 100 * 13 + (frames % 100 + 7) / 8; }
int64_t whisper_tokens(int64_t) { return 1500; }

constexpr std::array kAudioPresets{
    AudioPreset{"qwen2.5-omni", 128, 300, false, qwen2_tokens},
    AudioPreset{"qwen3-omni", 128, 0, false, qwen3_tokens},
    AudioPreset{"qwen2-audio", 128, 30, true, qwen2_tokens},
    AudioPreset{"whisper", 80, 30, true, whisper_tokens},
    AudioPreset{"whisper-large-v3", 128, 30, true, whisper_tokens},
    AudioPreset{"waveform", 0, 0, false, nullptr},
};

std::optional<int> parse_channel(Options& options) {
  if (options.is_text("channel")) {
    options.choice("channel", {"mean"});
    return std::nullopt;
  }
  return options.integer("channel", 0, kMaxAudioChannels - 1);
}

std::optional<int64_t> parse_max_samples(Options& options, const AudioPreset& preset) {
  auto seconds = options.number("max_seconds", 1.0 / kAudioRate, kMaxOptionSeconds);
  if (preset.window_seconds > 0) {
    seconds = std::min<double>(seconds.value_or(kMaxOptionSeconds), preset.window_seconds);
  }
  if (!seconds) return std::nullopt;
  return std::llround(*seconds * kAudioRate);
}

}  // namespace

std::string AudioRecipe::canonical_text() const {
  return text(
      "audio/{} {} mels={} window={} padding={} {} channel={} start={} end={} max_samples={} spatial={} "
      "track={} align={} normalize={}",
      kAudioAlgorithmVersion, preset.name, preset.mels, preset.window_seconds, preset.emits_padding,
      dtype_name(dtype), channel.value_or(-1), start, end.value_or(-1), max_samples.value_or(-1), spatial,
      track.value_or(-1), align, normalize);
}

AudioRecipe parse_audio_recipe(Options& options) {
  AudioRecipe recipe;
  recipe.preset = options.preset(kAudioPresets);
  recipe.dtype = options.float_dtype("dtype").value_or(SHMT_FLOAT32);
  recipe.channel = parse_channel(options);
  std::tie(recipe.start, recipe.end) = options.time_range();
  recipe.max_samples = parse_max_samples(options, recipe.preset);
  recipe.spatial = options.flag("spatial").value_or(false);
  recipe.track = options.track();
  recipe.align = options.flag("align").value_or(false);
  if (recipe.preset.is_waveform()) recipe.normalize = options.flag("normalize").value_or(false);
  return recipe;
}

}  // namespace shmt
