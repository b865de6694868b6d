// The recipe that the command line asks for.
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <utility>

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

std::string requested_recipe(const Settings& settings) {
  const AudioSettings& audio = settings.audio;
  std::string recipe =
      settings.reads_splits() && settings.preset.empty()
          ? text(R"({{"preset": "{}", "dtype": "{}", "channel": 0, "max_seconds": {}, "spatial": {})",
                 preset_of_model(audio.model_id), audio.cache_dtype, audio.max_seconds,
                 !audio.no_spatial_cache)
          : R"({"preset": )" + json_string(settings.preset);
  for (const auto& [name, value] : settings.preset_options)
    recipe += text(", {}: {}", json_string(name), value);
  return recipe + "}";
}

// A whole file gives the same result whatever is done about damage, so that choice is noted apart.
std::string record_of_recipe(Recipe recipe, const std::string& request) {
  nlohmann::json record{{"request", abridged(request)}};
  if (std::exchange(recipe.damaged, Damaged::kRefuse) == Damaged::kUse) record["damaged"] = "use";
  record["recipe"] = recipe.canonical_text();
  return record.dump();
}

std::string with_former_defaults(const Recipe& recipe, const std::string& resolved) {
  const nlohmann::json given = parse_json(resolved, {});
  nlohmann::json former = given;
  if (std::holds_alternative<AudioRecipe>(recipe.details)) former.emplace("align", false);
  if (const auto* image = std::get_if<ImageRecipe>(&recipe.details)) {
    const nlohmann::json& preset = given.at("preset");
    former.emplace("background", nullptr);
    if ((preset == "qwen3-vl" || preset == "qwen3-omni") && !given.contains("size")) {
      former.emplace("min_pixels", std::min<int64_t>(4096, image->size.second));
      former.emplace("max_pixels", 16777216);
    }
    if (std::holds_alternative<FittedTiles>(image->family))
      former.emplace("crop_to_patches", preset.value("crop_to_patches", nlohmann::json()) == true);
  }
  return former == given ? "" : former.dump();
}

}  // namespace

RunRecipe make_recipe(const Settings& settings) {
  const std::string request = requested_recipe(settings);
  const std::string resolved = with_model_settings(settings.kind, request);
  try {
    const Recipe recipe = parse_recipe(settings.kind, resolved);
    return {resolved, record_of_recipe(recipe, request), with_former_defaults(recipe, resolved)};
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

}  // namespace shmt::precompute
