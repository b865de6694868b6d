#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/precompute/settings.hpp"

namespace shmt::precompute {

// A file, or a record as FILE:LINE, and what is wrong with it.
struct Problem {
  std::string subject;
  std::string reason;
};

// The work of all shards. Each of them arrives at the same plan by itself.
struct Plan {
  std::string kind;                  // "audio", "video" or "image"
  std::string recipe;                // JSON
  std::vector<std::string> sources;  // absolute, sorted and unique
  std::function<std::string(const std::string& source)> destination;
  bool skip_existing = false;
  std::optional<int> required_channels;
  const AudioSettings* manifest = nullptr;  // what the manifests say, if the results have any
  std::vector<Problem> bad_records;
  std::vector<std::string> notes;  // for the user, on what was passed over
};

// Some of a plan's sources.
using Sources = std::span<const std::string* const>;

inline constexpr int kMaxAudioSeconds = 20;

std::string make_recipe(const std::string& kind, const PresetChoice& preset);
std::string make_recipe(const AudioSettings& settings);
inline std::string make_recipe(const FolderSettings& settings) {
  return make_recipe(settings.kind, settings.preset);
}
Plan make_plan(const AudioSettings& settings, const std::string& recipe);
Plan make_plan(const FolderSettings& settings, const std::string& recipe);

}  // namespace shmt::precompute
