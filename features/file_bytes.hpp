#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "libshm/base/error.hpp"

namespace shmt {

// Reads a file by position. Its first bytes are kept, because parsers fetch a header a few bytes at a time.
class FileBytes {
 public:
  explicit FileBytes(int fd, int64_t origin = 0) : fd_(fd), origin_(origin) {
    struct stat status {};
    if (fstat(fd, &status) != 0) fail_errno("cannot read the file");
    size_ = status.st_size > origin ? status.st_size - origin : 0;
    head_size_ = read(0, head_.data(), head_.size());
    throw_if_unreadable();
  }

  // The rest of the file, as if it began at `offset`.
  FileBytes from(int64_t offset) const { return FileBytes(fd_, origin_ + offset); }

  int64_t size() const { return size_; }
  std::string_view head() const { return {head_.data(), static_cast<size_t>(head_size_)}; }

  // Returns fewer than `count` bytes at the end and on an error. C libraries call it, so it does not throw.
  int64_t read(int64_t offset, void* out, int64_t count) {
    if (offset < 0 || offset >= size_ || count <= 0) return 0;
    if (count <= head_size_ - offset) {
      std::memcpy(out, head_.data() + offset, count);
      return count;
    }
    int64_t done = 0;
    while (done < count && offset + done < size_) {
      const ssize_t got = TEMP_FAILURE_RETRY(
          pread(fd_, static_cast<char*>(out) + done, count - done, origin_ + offset + done));
      if (got < 0) errno_ = errno;
      if (got <= 0) break;
      done += got;
    }
    return done;
  }

  // Where `text` next occurs, from `offset` on.
  std::optional<int64_t> find(std::string_view text, int64_t offset) {
    std::array<char, 16384> block;
    while (true) {
      const int64_t got = read(offset, block.data(), block.size());
      const size_t at = std::string_view(block.data(), got).find(text);
      if (at != std::string_view::npos) return offset + static_cast<int64_t>(at);
      if (got < std::ssize(block)) return std::nullopt;
      offset += got - std::ssize(text);
    }
  }

  int error() const { return errno_; }
  void throw_if_unreadable() const {
    if (errno_ != 0) throw_system_error(errno_, "cannot read the file");
  }

 private:
  int fd_;
  int64_t origin_;
  int errno_ = 0;
  int64_t size_ = 0;
  int64_t head_size_ = 0;
  std::array<char, 4096> head_;
};

}  // namespace shmt
