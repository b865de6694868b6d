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
  std::vector<Problem> bad_records;
  std::vector<std::string> notes;  // for the user, on what was passed over
};

// Some of a plan's sources.
using Sources = std::span<const std::string* const>;

inline constexpr int kMaxAudioSeconds = 20;

std::string make_recipe(const Settings& settings);
Plan plan_splits(const Settings& settings, const std::string& recipe);
Plan plan_folder(const Settings& settings, const std::string& recipe);

}  // namespace shmt::precompute
