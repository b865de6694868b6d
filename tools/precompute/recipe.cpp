// The recipe that the command line asks for.
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "features/recipe/recipe.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/json.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/presets.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/plan.hpp"
#include "tools/precompute/report.hpp"

namespace shmt::precompute {
namespace {

// Each starts the names of its models. The first that fits is taken.
constexpr std::array kMelPresets{"qwen2.5-omni", "whisper-large-v3", "whisper", "qwen2-audio", "qwen3-omni"};

std::string preset_of_folder(const std::string& folder) {
  auto recipe = parse_json(with_model_settings("audio", nlohmann::json{{"preset", folder + "/"}}.dump()), {});
  recipe["preset"].emplace("feature_extractor_type", "WhisperFeatureExtractor");
  const AudioPreset preset = std::get<AudioRecipe>(parse_recipe("audio", recipe.dump()).details).preset;
  if (preset.is_waveform())
    fail(SHMT_UNSUPPORTED, "the model in {} takes a waveform, and no log-mel features", quote(folder));
  return preset.name;
}

// `model_id` is a folder that holds a preprocessor_config.json, or a known model's name.
std::string preset_of_model(const std::string& model_id) {
  if (std::filesystem::is_directory(model_id)) return preset_of_folder(model_id);
  const std::string name = lower_case(base_name(absolute_path(model_id)));
  for (const char* preset : kMelPresets) {
    if (name.starts_with(preset)) return preset;
  }
  fail(SHMT_INVALID_ARGUMENT,
       "--model-id {} is neither a folder with a preprocessor_config.json, nor the name of a Qwen2.5-Omni, "
       "Qwen3-Omni, Qwen2-Audio or Whisper model",
       quote(model_id));
}

}  // namespace

std::string make_recipe(const Settings& settings) {
  if (settings.reads_splits() && settings.preset.empty()) {
    const AudioSettings& audio = settings.audio;
    return text(R"({{"preset": "{}", "dtype": "{}", "channel": 0, "max_seconds": {}, "spatial": {}}})",
                preset_of_model(audio.model_id), audio.cache_dtype, kMaxAudioSeconds,
                !audio.no_spatial_cache);
  }
  std::string recipe = R"({"preset": )" + json_string(settings.preset);
  for (const auto& [name, value] : settings.preset_options)
    recipe += text(", {}: {}", json_string(name), value);
  return with_model_settings(settings.kind, recipe + "}");
}

}  // namespace shmt::precompute
