#include "features/recipe/audio_recipe.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <tuple>

#include "features/recipe/model_settings.hpp"
#include "libshm/base/error.hpp"
#include "libshm/format/media_limits.hpp"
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

constexpr std::array<std::string_view, 5> kResamplers{"soxr", "ffmpeg", "torchaudio", "torchaudio-functional",
                                                      "scipy"};
constexpr std::array<std::string_view, 4> kSoundDecoders{"auto", "torchcodec", "soundfile", "audioread"};

struct ExtractorClass {
  const char* names;  // less "FeatureExtractor"
  const char* model_types;
  const char* defaults;
};

constexpr std::array kExtractorClasses{
    ExtractorClass{"Whisper", "whisper qwen2_audio qwen2_5_omni qwen3_omni_moe",
                   R"({"feature_size": 80, "chunk_length": 30})"},
    ExtractorClass{
        "Wav2Vec2",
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
  const ExtractorClass& chosen = settings.choose_class(
      kExtractorClasses, settings.text_of("feature_extractor_type"), "FeatureExtractor", "audio");
  settings.refuse_other_steps();
  const bool is_mel = &chosen == kExtractorClasses.data();
  const auto fixed = is_mel ? nlohmann::json{{"sampling_rate", kAudioRate}, {"n_fft", 400},
                                             {"hop_length", 160},           {"dither", 0},
                                             {"padding_value", 0},          {"padding_side", "right"}}
                            : nlohmann::json{{"feature_size", 1}};
  for (const auto& item : fixed.items()) {
    if (settings.has(item.key()) && !settings.equals(item.key(), item.value())) settings.refuse(item.key());
  }
  recipe.preset = is_mel ? mel_preset_of(settings) : preset_named("waveform");
  recipe.normalize = settings.flag("do_normalize");
  if (settings.has("sampling_rate"))
    recipe.rate = settings.integer("sampling_rate", kMinSampleRate, kMaxSampleRate);
}

void parse_channel(Options& options, AudioRecipe& recipe) {
  if (options.json("channel").is_string()) {
    recipe.downmixes = options.choice("channel", {"mean", "downmix"}) == "downmix";
  } else {
    recipe.channel = options.integer("channel", 0, kMaxAudioChannels - 1);
  }
  if (recipe.downmixes && recipe.spatial)
    fail(SHMT_INVALID_ARGUMENT, "channel=\"downmix\" leaves no channels for spatial: drop one of them");
}

void parse_waveform(Options& options, AudioRecipe& recipe) {
  recipe.normalize = options.flag("normalize").value_or(recipe.normalize);
  recipe.rate = options.integer("sampling_rate", kMinSampleRate, kMaxSampleRate).value_or(recipe.rate);
  recipe.added_mels = options.integer("mels", 80, 128).value_or(0);
  if (options.has("mels") &&
      (recipe.rate != kAudioRate || (recipe.added_mels != 80 && recipe.added_mels != 128)))
    fail(SHMT_INVALID_ARGUMENT, "option mels is 80 or 128, and needs a sampling_rate of {}", kAudioRate);
}

// The first name is the default.
template <typename Enum>
Enum parse_named(Options& options, const char* option, const auto& names) {
  const auto name = options.choice(option, {names.begin(), names.end()});
  return static_cast<Enum>(name ? std::ranges::find(names, *name) - names.begin() : 0);
}

std::optional<int64_t> parse_max_samples(Options& options, int rate) {
  const auto seconds = options.number("max_seconds", 1.0 / rate, kMaxOptionSeconds);
  if (!seconds) return std::nullopt;
  return std::llround(*seconds * rate);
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
  std::string all = text(
      "audio/{} {} mels={} window={} padding={} {} channel={} start={} end={} max_samples={} spatial={} "
      "track={} align={} normalize={}{}{}{}",
      kAudioAlgorithmVersion, preset.name, preset.mels, preset.window_seconds, preset.emits_padding,
      dtype_name(dtype), channel.value_or(-1), start, end.value_or(-1), max_samples.value_or(window), spatial,
      track.value_or(-1), alignment == Alignment::kFillAndCut, normalize, max_samples == window ? " cut" : "",
      splits ? " split" : "", alignment == Alignment::kNone ? " unfilled" : "");
  if (downmixes) all += " downmix";
  if (rate != kAudioRate) all += text(" rate={}", rate);
  if (added_mels > 0) all += text(" added_mels={}", added_mels);
  if (resampling != RateConversion::kSoxr)
    all += text(" resampler={}", kResamplers.at(static_cast<int>(resampling)));
  if (decoder != SoundDecoder::kAuto)
    all += text(" decoder={}", kSoundDecoders.at(static_cast<int>(decoder)));
  if (max_decoded_samples) all += text(" max_decoded={}", *max_decoded_samples);
  if (max_decoded_seconds) all += text(" max_decoded_seconds={}", *max_decoded_seconds);
  return all;
}

AudioRecipe parse_audio_recipe(Options& options) {
  AudioRecipe recipe;
  if (options.has_model_settings()) {
    read_feature_extractor(ModelSettings(options.json("preset")), recipe);
  } else {
    recipe.preset = options.preset(kAudioPresets);
  }
  recipe.dtype = options.float_dtype("dtype").value_or(SHMT_FLOAT32);
  if (recipe.preset.is_waveform()) parse_waveform(options, recipe);
  std::tie(recipe.start, recipe.end) = options.time_range();
  recipe.max_samples = parse_max_samples(options, recipe.rate);
  recipe.splits = parse_split(options, recipe.preset);
  recipe.spatial = options.flag("spatial").value_or(false);
  parse_channel(options, recipe);
  recipe.track = options.track();
  if (const auto align = options.flag("align"))
    recipe.alignment = *align ? Alignment::kFillAndCut : Alignment::kNone;
  recipe.resampling = parse_named<RateConversion>(options, "resampler", kResamplers);
  recipe.decoder = parse_named<SoundDecoder>(options, "decoder", kSoundDecoders);
  if (recipe.decoder != SoundDecoder::kAuto) {
    options.exclude("decoder", {"align", "track", "damaged"});
    recipe.alignment = Alignment::kNone;
  }
  recipe.max_decoded_samples = options.integer("max_decoded_samples", 1, int64_t{1} << 53);
  recipe.max_decoded_seconds = options.number("max_decoded_seconds", 0, kMaxOptionSeconds);
  return recipe;
}

}  // namespace shmt
