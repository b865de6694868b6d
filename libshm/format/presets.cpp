#include "libshm/format/presets.hpp"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

using Config = nlohmann::json;

constexpr uint64_t kMaxConfigBytes = 16 * kMiB;

bool within_depth(int depth, Config::parse_event_t, Config&) {
  if (depth > kMaxRecipeDepth)
    fail(SHMT_INVALID_ARGUMENT, "the settings nest deeper than {}", kMaxRecipeDepth);
  return true;
}

// Nothing if there is no such file.
std::optional<Config> read_config(const std::filesystem::path& path) {
  std::error_code absent;
  const uint64_t bytes = std::filesystem::file_size(path, absent);
  if (absent) return std::nullopt;
  if (bytes > kMaxConfigBytes)
    fail(SHMT_INVALID_ARGUMENT, "{} has {}; the limit is {}", quote(path.native()), human_bytes(bytes),
         human_bytes(kMaxConfigBytes));
  std::ifstream in(path);
  if (!in) fail_errno("cannot read {}", quote(path.native()));
  try {
    if (Config config = Config::parse(in, within_depth); config.is_object()) return config;
  } catch (const Config::exception& error) {
    const std::string_view reason = error.what();
    fail(SHMT_INVALID_ARGUMENT, "{} is not valid JSON in UTF-8: {}", quote(path.native()),
         printable(reason.substr(0, std::min<size_t>(reason.find("; last read"), 200))));
  }
  fail(SHMT_INVALID_ARGUMENT, "{} holds no JSON object", quote(path.native()));
}

// A whole processor's settings have a part for each kind.
std::optional<Config> part_for(std::string_view kind, const Config& processor) {
  const std::vector<std::string> names =
      kind == "audio" ? std::vector<std::string>{"feature_extractor", "audio_processor"}
                      : std::vector{std::string(kind) + "_processor"};
  for (const std::string& name : names) {
    if (processor.contains(name) && processor[name].is_object()) return processor[name];
  }
  return std::nullopt;
}

void inherit(Config& settings, const Config& from, const char* name) {
  if (!settings.contains(name) && from.contains(name)) settings[name] = from[name];
}

Config settings_in_folder(std::string_view kind, const std::filesystem::path& folder) {
  const Config processor = read_config(folder / "processor_config.json").value_or(Config::object());
  std::optional<Config> settings = part_for(kind, processor);
  if (!settings && kind == "video") settings = read_config(folder / "video_preprocessor_config.json");
  if (!settings) settings = read_config(folder / "preprocessor_config.json");
  if (!settings) {
    fail(SHMT_INVALID_ARGUMENT,
         "the folder {} has no preprocessor_config.json, and no processor_config.json with settings for {}",
         quote(folder.native()), kind);
  }
  inherit(*settings, processor, "processor_class");
  try {
    inherit(*settings, read_config(folder / "config.json").value_or(Config::object()), "model_type");
  } catch (const Error&) {
    // It may hold Python's Infinity, and matters only where the settings name no class.
  }
  return std::move(*settings);
}

}  // namespace

std::string with_model_settings(std::string_view kind, std::string recipe) {
  Config parsed = Config::parse(recipe, within_depth, false);
  if (!parsed.is_object() || !parsed.contains("preset")) return recipe;  // the daemon says what is wrong
  Config& preset = parsed["preset"];
  if (preset.is_string()) {
    const std::string name = preset;
    std::error_code absent;
    if (std::ranges::count(kBuiltInPresets, name) > 0 || !std::filesystem::is_directory(name, absent))
      return recipe;
    preset = settings_in_folder(kind, name);
  } else if (!preset.is_object()) {
    return recipe;
  } else if (std::optional<Config> part = part_for(kind, preset)) {
    inherit(*part, preset, "processor_class");
    preset = std::move(*part);
  }
  preset.erase("mel_filters");  // large, and transformers computes them anew too
  return parsed.dump();
}

}  // namespace shmt
