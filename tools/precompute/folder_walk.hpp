#pragma once

#include <filesystem>
#include <functional>

#include "tools/precompute/plan.hpp"

namespace shmt::precompute {

struct Walk {
  std::vector<std::string> passed_over;  // folders that are hidden, or were reached by another path
  std::vector<Problem> unreadable;       // subfolders
};

// Calls `visit` for all that is no folder in `root` and its subfolders. It follows links, but reads each
// folder once, under the same path on every machine. Throws if the root cannot be listed.
Walk walk_folder(const std::string& root, const std::function<void(const std::filesystem::path&)>& visit);

}  // namespace shmt::precompute
