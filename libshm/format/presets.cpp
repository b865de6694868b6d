#include "libshm/format/presets.hpp"

#include <fcntl.h>

#include <algorithm>
#include <exception>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "libshm/base/json.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/limits.hpp"

namespace shmt {
namespace {

using Config = nlohmann::json;
using SharedConfig = std::shared_ptr<const Config>;

constexpr uint64_t kMaxConfigBytes = 16 * kMiB;

// A model's files are read at every request, so that a change never goes unnoticed, but the same content is
// parsed only once. A thread that finds the lock taken does without, since after a fork nobody would free it.
class ParsedConfigs {
 public:
  using Key = std::tuple<size_t, size_t, bool>;  // the content's size and hash, and how it was filtered

  SharedConfig find(const Key& key) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock && configs_.contains(key) ? configs_[key] : nullptr;
  }

  void add(const Key& key, SharedConfig config) {
    constexpr size_t kMostFiles = 64;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock) return;
    if (configs_.size() == kMostFiles) configs_.clear();
    configs_[key] = std::move(config);
  }

 private:
  std::mutex mutex_;
  std::map<Key, SharedConfig> configs_;
};
ParsedConfigs& parsed_configs = *new ParsedConfigs;  // threads may outlive main()

// The filters are large, and transformers computes them anew too.
JsonUse without_mel_filters(const JsonItem& item) {
  return item.key == "mel_filters" ? JsonUse::kSkip : JsonUse::kKeep;
}

JsonUse only_model_type(const JsonItem& item) {
  return item.depth == 0 || item.key == "model_type" ? JsonUse::kKeep : JsonUse::kSkip;
}

// Nothing if there is no such file.
std::optional<std::string> read_config_file(const std::filesystem::path& path) {
  std::error_code absent;
  const uint64_t bytes = std::filesystem::file_size(path, absent);
  if (absent) return std::nullopt;
  if (bytes > kMaxConfigBytes)
    fail(SHMT_INVALID_ARGUMENT, "{} has {}; the limit is {}", quote(path.native()), human_bytes(bytes),
         human_bytes(kMaxConfigBytes));
  const UniqueFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  if (!file) fail_errno("cannot read {}", quote(path.native()));
  std::string content(bytes, '\0');
  content.resize(read_at(file.get(), std::as_writable_bytes(std::span(content)), 0));
  return content;
}

// Null if there is no such file.
SharedConfig read_config(const std::filesystem::path& path) {
  const std::optional<std::string> content = read_config_file(path);
  if (!content) return nullptr;
  const bool describes_model = path.filename() == "config.json";
  const ParsedConfigs::Key key{content->size(), std::hash<std::string>()(*content), describes_model};
  if (SharedConfig known = parsed_configs.find(key)) return known;

  const std::string subject = quote(path.native());
  const JsonRules rules{.subject = subject,
                        .max_bytes = kMaxConfigBytes,
                        .max_depth = kMaxSettingsDepth,
                        .python_numbers = describes_model};
  auto config = std::make_shared<const Config>(
      parse_json(*content, rules, {describes_model ? only_model_type : without_mel_filters}));
  if (!config->is_object()) fail(SHMT_INVALID_ARGUMENT, "{} holds no JSON object", subject);
  parsed_configs.add(key, config);
  return config;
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

bool names_class(const Config& settings) {
  return std::ranges::any_of(std::array{"feature_extractor_type", "image_processor_type",
                                        "video_processor_type", "processor_class", "model_type"},
                             [&](const char* name) { return settings.contains(name); });
}

Config settings_in_folder(std::string_view kind, const std::filesystem::path& folder) {
  const SharedConfig processor = read_config(folder / "processor_config.json");
  std::optional<Config> settings = processor ? part_for(kind, *processor) : std::nullopt;
  const auto else_read = [&](const char* name) {
    if (const SharedConfig own = settings ? nullptr : read_config(folder / name)) settings = *own;
  };
  if (kind == "video") else_read("video_preprocessor_config.json");
  else_read("preprocessor_config.json");
  if (!settings) {
    fail(SHMT_INVALID_ARGUMENT,
         "the folder {} has no preprocessor_config.json, and no processor_config.json with settings for {}",
         quote(folder.native()), kind);
  }
  if (processor) inherit(*settings, *processor, "processor_class");
  try {
    if (const SharedConfig model = read_config(folder / "config.json"))
      inherit(*settings, *model, "model_type");
  } catch (const Error&) {
    if (!names_class(*settings)) throw;  // otherwise that file is not needed
  }
  return std::move(*settings);
}

// A probe cannot know yet which part it needs. The whole processor's own settings say how tokens are counted.
Config settings_for_probe(const std::filesystem::path& folder) {
  constexpr size_t kLongestWord = 64;
  Config settings = Config::object();
  std::exception_ptr failure;
  for (const std::string kind : {"video", "image"}) {
    try {
      Config part = settings_in_folder(kind, folder);
      settings[kind + "_processor"] = std::move(part);
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  if (settings.empty()) std::rethrow_exception(failure);
  if (const SharedConfig processor = read_config(folder / "processor_config.json")) {
    for (const auto& [name, value] : processor->items()) {
      if (value.is_primitive() && value.dump().size() <= kLongestWord) settings[name] = value;
    }
  }
  return settings;
}

// Nothing for a built-in name, and for what the daemon will refuse.
std::optional<Config> settings_of(std::string_view kind, const Config& preset) {
  if (preset.is_object()) {
    Config settings = part_for(kind, preset).value_or(preset);
    inherit(settings, preset, "processor_class");
    return settings;
  }
  const auto* name = preset.get_ptr<const std::string*>();
  std::error_code absent;
  if (name == nullptr || std::ranges::count(kBuiltInPresets, *name) > 0 ||
      !std::filesystem::is_directory(*name, absent))
    return std::nullopt;
  return kind == "probe" ? settings_for_probe(*name) : settings_in_folder(kind, *name);
}

}  // namespace

std::string with_model_settings(std::string_view kind, std::string recipe) {
  const auto choose = [](const JsonItem& item) {
    return item.depth > 1 ? without_mel_filters(item) : JsonUse::kKeep;
  };
  Config parsed = parse_json(recipe, {"the recipe", kMaxConfigBytes, kMaxSettingsDepth + 1}, {choose});
  if (auto settings = parsed.contains("preset") ? settings_of(kind, parsed["preset"]) : std::nullopt) {
    parsed["preset"] = std::move(*settings);
    recipe = parsed.dump();
  }
  if (recipe.size() > kMaxRecipeBytes)
    fail(SHMT_INVALID_ARGUMENT, "the recipe has {} bytes; the limit is {}", recipe.size(), kMaxRecipeBytes);
  return recipe;
}

}  // namespace shmt
