// A folder of results that any number of processes on any nodes share. A file appears whole, by a rename, and
// all files of one name are equal, so nobody needs a lock.
#pragma once

#include <sys/types.h>

#include <optional>

#include "features/disk/result_file.hpp"
#include "features/disk/trimmer.hpp"
#include "features/recipe/source_identity.hpp"
#include "libshm/base/unique_fd.hpp"

namespace shmt::disk {

inline constexpr uint64_t kMaxCapacity = uint64_t{1} << 50;

struct FolderSettings {
  std::string path;
  uint64_t capacity = kMaxCapacity;
  std::optional<gid_t> group;  // without one, only the owner may use new files
};

// Any thread may call it, and every call can block. Errors name the file. One that is damaged is deleted.
class Folder {
 public:
  explicit Folder(FolderSettings settings);

  const FolderSettings& settings() const { return settings_; }
  uint64_t estimated_bytes() const { return trimmer_.estimated_bytes(); }
  bool has_dropped_any() const { return trimmer_.has_dropped_any(); }
  // Makes the folder if need be, and takes a first look at its size.
  void prepare();

  // Nothing if there is no such file.
  std::optional<Description> describe(const std::string& name) const;
  // False if the file has gone, or is no longer as described. Reading it counts as a use.
  bool read(const std::string& name, const Description& description, const ResultFile::Sink& sink);
  // As write_result().
  void write(const std::string& name, const std::string& meta, const FinishedResult& result, int buffer,
             const std::string& nesting = {});

  // A memo of the SHA-256 of a source that is named by its status, which saves reading it again. Empty if
  // there is none.
  std::string recall_content(const SourceIdentity& source) const;
  void remember_content(const SourceIdentity& source, const std::string& content);

 private:
  std::string path_of(std::string_view name) const;
  UniqueFd open_file(const std::string& name) const;
  // Runs `use` on a result, and gives what that returns; or the default, if there is no such file.
  auto use_result(const std::string& name, const auto& use) const;
  void make_folder(const std::string& path) const;
  void make_shard(const std::string& path) const;
  // `fill` returns the file's size.
  void make_file(const std::string& name, const std::function<uint64_t(int)>& fill);

  FolderSettings settings_;
  Trimmer trimmer_;
};

}  // namespace shmt::disk
