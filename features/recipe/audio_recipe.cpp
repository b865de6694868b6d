#include "features/recipe/audio_recipe.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "features/recipe/model_settings.hpp"
#include "libshm/base/error.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {
namespace {

// Part of every cache key: raise it when a recipe's result changes.
constexpr int kAudioAlgorithmVersion = 2;

int64_t qwen2_tokens(int64_t frames) { return (frames + 1) / 4; }
int64_t qwen3_tokens(int64_t frames) { return frames / 100 * 13 + (frames % 100 + 7) / 8; }
int64_t whisper_tokens(int64_t frames) { return std::max<int64_t>(1500, (frames + 1) / 2); }

constexpr std::array kAudioPresets{
    AudioPreset{"qwen2.5-omni", 128, 300, false, qwen2_tokens},
    AudioPreset{"qwen3-omni", 128, 0, false, qwen3_tokens},
    AudioPreset{"qwen2-audio", 128, 30, true, qwen2_tokens},
    AudioPreset{"whisper", 80, 30, true, whisper_tokens, true},
    AudioPreset{"whisper-large-v3", 128, 30, true, whisper_tokens, true},
    AudioPreset{"waveform", 0, 0, false, nullptr},
};

struct ExtractorClass {
  const char* name;
  const char* model_types;
  const char* defaults;
};

constexpr std::array kExtractorClasses{
    ExtractorClass{"WhisperFeatureExtractor", "whisper qwen2_audio qwen2_5_omni qwen3_omni_moe",
                   R"({"feature_size": 80, "chunk_length": 30})"},
    ExtractorClass{
        "Wav2Vec2FeatureExtractor",
        "wav2vec2 wav2vec2-conformer hubert wavlm data2vec-audio sew sew-d unispeech unispeech-sat",
        R"({"feature_size": 1, "do_normalize": true})"},
};

// It is the processor around the extractor that pads, and that counts tokens.
struct MelProcessor {
  const char* name;
  std::string_view preset;
};

constexpr std::array kMelProcessors{
    MelProcessor{"Qwen2_5OmniProcessor", "qwen2.5-omni"},
    MelProcessor{"WhisperProcessor", "whisper-large-v3"},
    MelProcessor{"WhisperProcessor", "whisper"},
    MelProcessor{"Qwen2AudioProcessor", "qwen2-audio"},
    MelProcessor{"Qwen3OmniMoeProcessor", "qwen3-omni"},
};

const AudioPreset& preset_named(std::string_view name) {
  return *std::ranges::find(kAudioPresets, name, &AudioPreset::name);
}

const AudioPreset& mel_preset_of(const ModelSettings& settings) {
  const std::string processor = settings.processor_class();
  const auto is_its = [&](const MelProcessor& row) { return processor.empty() || processor == row.name; };
  if (std::ranges::none_of(kMelProcessors, is_its)) settings.refuse("processor_class");
  for (const MelProcessor& row : kMelProcessors) {
    const AudioPreset& preset = preset_named(row.preset);
    const bool window_fits = preset.window_seconds == 0
                                 ? !processor.empty()
                                 : settings.equals("chunk_length", preset.window_seconds);
    if (is_its(row) && window_fits && settings.equals("feature_size", preset.mels)) return preset;
  }
  settings.refuse(settings.equals("feature_size", 80) || settings.equals("feature_size", 128)
                      ? "chunk_length"
                      : "feature_size");
}

void read_feature_extractor(ModelSettings settings, AudioRecipe& recipe) {
  const ExtractorClass& chosen =
      settings.choose_class(kExtractorClasses, settings.text_of("feature_extractor_type"), "audio");
  settings.refuse_other_steps();
  const bool is_mel = &chosen == kExtractorClasses.data();
  const auto fixed = is_mel ? nlohmann::json{{"sampling_rate", kAudioRate}, {"n_fft", 400},
                                             {"hop_length", 160},           {"dither", 0},
                                             {"padding_value", 0},          {"padding_side", "right"}}
                            : nlohmann::json{{"sampling_rate", kAudioRate}, {"feature_size", 1}};
  for (const auto& item : fixed.items()) {
    if (settings.has(item.key()) && !settings.equals(item.key(), item.value())) settings.refuse(item.key());
  }
  recipe.preset = is_mel ? mel_preset_of(settings) : preset_named("waveform");
  recipe.normalize = settings.flag("do_normalize");
}

std::optional<int> parse_channel(Options& options) {
  if (options.json("channel").is_string()) {
    options.choice("channel", {"mean"});
    return std::nullopt;
  }
  return options.integer("channel", 0, kMaxAudioChannels - 1);
}

std::optional<int64_t> parse_max_samples(Options& options) {
  const auto seconds = options.number("max_seconds", 1.0 / kAudioRate, kMaxOptionSeconds);
  if (!seconds) return std::nullopt;
  return std::llround(*seconds * kAudioRate);
}

bool parse_split(Options& options, const AudioPreset& preset) {
  const bool splits = options.flag("split").value_or(false);
  if (splits && preset.window_seconds == 0)
    fail(SHMT_INVALID_ARGUMENT, "the preset {} takes a clip of any length whole: drop split", preset.name);
  return splits;
}

}  // namespace

// Stored results have their keys from this text, so a recipe with no max_seconds states the window there, and
// one with no `align` says false. The words at the end tell the others from them.
std::string AudioRecipe::canonical_text() const {
  const int64_t window = preset.window_seconds > 0 ? preset.window_samples() : -1;
  return text(
      "audio/{} {} mels={} window={} padding={} {} channel={} start={} end={} max_samples={} spatial={} "
      "track={} align={} normalize={}{}{}{}",
      kAudioAlgorithmVersion, preset.name, preset.mels, preset.window_seconds, preset.emits_padding,
      dtype_name(dtype), channel.value_or(-1), start, end.value_or(-1), max_samples.value_or(window), spatial,
      track.value_or(-1), alignment == Alignment::kFillAndCut, normalize, max_samples == window ? " cut" : "",
      splits ? " split" : "", alignment == Alignment::kNone ? " unfilled" : "");
}

AudioRecipe parse_audio_recipe(Options& options) {
  AudioRecipe recipe;
  if (options.has_model_settings()) {
    read_feature_extractor(ModelSettings(options.json("preset")), recipe);
  } else {
    recipe.preset = options.preset(kAudioPresets);
  }
  recipe.dtype = options.float_dtype("dtype").value_or(SHMT_FLOAT32);
  recipe.channel = parse_channel(options);
  std::tie(recipe.start, recipe.end) = options.time_range();
  recipe.max_samples = parse_max_samples(options);
  recipe.splits = parse_split(options, recipe.preset);
  recipe.spatial = options.flag("spatial").value_or(false);
  recipe.track = options.track();
  if (const auto align = options.flag("align"))
    recipe.alignment = *align ? Alignment::kFillAndCut : Alignment::kNone;
  if (recipe.preset.is_waveform()) recipe.normalize = options.flag("normalize").value_or(recipe.normalize);
  return recipe;
}

}  // namespace shmt
