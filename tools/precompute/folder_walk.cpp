#include "tools/precompute/folder_walk.hpp"

#include <algorithm>
#include <set>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::precompute {

Walk walk_folder(const std::string& root, const std::function<void(const std::filesystem::path&)>& visit) {
  namespace fs = std::filesystem;
  Walk walk;
  std::error_code error;
  // A link to a folder above the root would lead through all that lies beside it.
  std::set<fs::path> seen;
  for (fs::path above = fs::canonical(root, error); above.has_relative_path();)
    seen.insert(above = above.parent_path());

  // By the number of links on the way, so that a folder is read under its own name if it has one here.
  std::set<std::pair<int, fs::path>> waiting{{0, root}};
  while (!waiting.empty()) {
    const auto [links, folder] = waiting.extract(waiting.begin()).value();
    if (const fs::path real = fs::canonical(folder, error); !error && !seen.insert(real).second) {
      walk.passed_over.push_back(folder);
      continue;
    }
    for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename();
      if (std::error_code dangling; !entry->is_directory(dangling)) {
        visit(entry->path());
      } else if (name.starts_with('.') || name == "lost+found") {
        walk.passed_over.push_back(entry->path());
      } else {
        waiting.emplace(links + (entry->is_symlink(dangling) ? 1 : 0), entry->path());
      }
    }
    if (error && folder == root) throw_system_error(error.value(), text("cannot list {}", quote(root)));
    if (error) walk.unreadable.push_back({folder, "cannot list the folder: " + error.message()});
  }
  std::ranges::sort(walk.passed_over);
  return walk;
}

}  // namespace shmt::precompute
