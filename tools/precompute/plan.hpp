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

// The recipe that the command line asks for, in its several uses. All are JSON.
struct RunRecipe {
  std::string resolved;  // with a model's settings in place of its folder
  std::string record;    // the part of a result's record that is the same for all sources
  // What the same command line meant before the defaults for late sound, transparency and some models' sizes
  // changed. Empty if it meant the same.
  std::string former;
};

// The work of all shards. Each of them arrives at the same plan by itself.
struct Plan {
  using PathOf = std::function<std::string(const std::string& source)>;

  std::string kind;  // "audio", "video" or "image"
  RunRecipe recipe;
  std::vector<std::string> sources;  // absolute, sorted and unique
  PathOf destination;
  // Where the source's result may be now: at its destination, or under the flat name of earlier releases. A
  // file with that name may be another source's, so it is never changed.
  PathOf present_result;
  std::optional<int> required_channels;
  std::vector<Problem> bad_records;
  uint64_t passed_over = 0;        // files in the folder
  std::vector<std::string> notes;  // for the user
};

// Some of a plan's sources.
using Sources = std::span<const std::string* const>;

// Throws UsageError for a preset or an option that does not exist or fit.
RunRecipe make_recipe(const Settings& settings);
Plan plan_splits(const Settings& settings, const RunRecipe& recipe);
Plan plan_folder(const Settings& settings, const RunRecipe& recipe);

}  // namespace shmt::precompute
