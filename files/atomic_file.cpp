#include "files/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <utility>

#include "files/digest.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {

AtomicFile::AtomicFile(std::string path, int writer) : path_(std::move(path)) {
  const std::string_view name = std::string_view(path_).substr(path_.rfind('/') + 1);
  const std::string folder = path_.substr(0, path_.size() - name.size());
  partial_path_ = text("{}.{:.16}-{}.partial", folder, sha1(name), writer);
  const auto create = [&] {
    return open(partial_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  };
  file_.reset(create());
  // A new file, not the old one emptied: a worker of the killed run may still be writing to that.
  if (!file_ && errno == EEXIST && unlink(partial_path_.c_str()) == 0) file_.reset(create());
  if (!file_) fail_errno("cannot write in the folder {}", quote(folder.empty() ? "." : folder));
}

bool AtomicFile::is_partial_name(std::string_view name) {
  int end = 0;
  std::sscanf(std::string(name).c_str(), ".%*16[0-9a-f]-%*[0-9].partial%n", &end);
  return static_cast<size_t>(end) == name.size() && name.find('-') == 17;
}

AtomicFile::~AtomicFile() {
  if (file_ && still_ours()) unlink(partial_path_.c_str());
}

void AtomicFile::append(std::string_view bytes) {
  if (pending_.size() + bytes.size() < kMiB) {
    pending_ += bytes;
    return;
  }
  write_out(std::exchange(pending_, {}));
  write_out(bytes);
}

void AtomicFile::write_out(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = write(fd(), bytes.data(), bytes.size());
    if (count < 0) fail_errno("cannot write {}", quote(path_));
    bytes.remove_prefix(count);
  }
}

void AtomicFile::commit() {
  write_out(std::exchange(pending_, {}));
  if (!still_ours()) fail(SHMT_ALREADY_EXISTS, "another run is writing {}", quote(path_));
  // A network file system may report a failed write only on close.
  if (close(file_.release()) == 0 && std::rename(partial_path_.c_str(), path_.c_str()) == 0) return;
  const int number = errno;
  unlink(partial_path_.c_str());
  throw_system_error(number, text("cannot write {}", quote(path_)));
}

bool AtomicFile::still_ours() const {
  struct stat opened {};
  struct stat named {};
  return fstat(fd(), &opened) == 0 && stat(partial_path_.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace shmt
