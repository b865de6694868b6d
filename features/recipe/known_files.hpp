// What files were found to be, by a status that will show any change or by a digest of their bytes, so
// that they need not be examined again.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>

namespace shmt {

// Any thread may call it.
class KnownFiles {
 public:
  std::optional<std::string> name_of(const std::string& status) const {
    const std::lock_guard lock(mutex_);
    const auto found = names_.find(status);
    return found != names_.end() ? std::optional(found->second) : std::nullopt;
  }

  void add(const std::string& status, const std::string& name) {
    const std::lock_guard lock(mutex_);
    if (names_.size() >= kMostFiles) names_.clear();
    names_[status] = name;
  }

 private:
  static constexpr size_t kMostFiles = 16384;

  mutable std::mutex mutex_;
  std::unordered_map<std::string, std::string> names_;
};

}  // namespace shmt
