#pragma once

#include <string>
#include <string_view>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

// A file that gets its name only when it is whole. Until then it has a hidden one that follows from the real
// name, so what a killed run leaves behind goes when the file is next written. (NFS has no O_TMPFILE.)
class AtomicFile {
 public:
  // Writers that may work on one path at once need different numbers.
  explicit AtomicFile(std::string path, int writer = 0);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  // Whether a file's name is like the hidden ones.
  static bool is_partial_name(std::string_view name);

  int fd() const { return file_.get(); }
  const std::string& path() const { return path_; }

  void append(std::string_view bytes);
  void commit();

 private:
  void write_out(std::string_view bytes) const;
  bool still_ours() const;

  std::string path_;
  std::string partial_path_;
  UniqueFd file_;
  std::string pending_;
};

}  // namespace shmt
