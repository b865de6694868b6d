#include "features/recipe/cache_key.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>
#include <chrono>
#include <memory>

#include "files/digest.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"

namespace shmt {
namespace {

// Time stamps are coarse and inodes are reused, so a file this young may change and keep its identity.
constexpr std::chrono::seconds kSettled{2};
constexpr std::string_view kByContent = "sha256:";

struct stat status_of(int fd) {
  struct stat status {};
  if (fstat(fd, &status) != 0) fail_errno("cannot examine the media file");
  const int flags = fcntl(fd, F_GETFL);
  if (!S_ISREG(status.st_mode)) {
    fail(SHMT_INVALID_ARGUMENT,
         "media must be a regular file, not a folder, pipe or device (pass bytes instead)");
  }
  if ((flags & O_PATH) != 0 || (flags & O_ACCMODE) == O_WRONLY) {
    fail(SHMT_INVALID_ARGUMENT, "the media file is not open for reading");
  }
  return status;
}

bool is_sealed(int fd) {
  constexpr int kImmutable = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
  const int seals = fcntl(fd, F_GET_SEALS);
  return seals > 0 && (seals & kImmutable) == kImmutable;
}

// Unlike the change time, this survives a rename or an unlink, which leave the content alone.
std::string last_write(const struct stat& status) {
  return text("{}:{}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::string by_status(const struct stat& status) {
  return text("file:{}:{}:{}.{}:{}", status.st_dev, status.st_ino, status.st_ctim.tv_sec,
              status.st_ctim.tv_nsec, last_write(status));
}

std::string by_content(int fd, const std::stop_token& stop = {}) {
  Digest hash(Digest::Algorithm::kSha256);
  std::array<char, 64 * kKiB> block;
  // Up to the size at the start, or a file that keeps growing would never be done.
  for (uint64_t offset = 0, size = file_size(fd); offset < size; offset += block.size()) {
    if (stop.stop_requested()) fail(SHMT_ABORTED, "nobody waits for the file any more");
    hash.add({block.data(), read_at(fd, std::as_writable_bytes(std::span(block)), offset)});
  }
  return std::string(kByContent) + hash.finish();
}

}  // namespace

std::string identify_source(int fd, const std::stop_token& stop) {
  const struct stat status = status_of(fd);
  const auto changed =
      std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  const bool settled = std::chrono::system_clock::now().time_since_epoch() - changed > kSettled;
  return settled && !is_sealed(fd) ? by_status(status) : by_content(fd, stop);
}

std::string cache_key(const Recipe& recipe, std::string_view identity, std::string_view variant) {
  const std::string everything = text("{}\n{}\n{}", recipe.canonical_text(), identity, variant);
  return text("@{}/{:.32}", recipe.kind->name, sha256(everything));
}

UnchangedCheck::UnchangedCheck(int fd, std::string identity)
    : fd_(fd), identity_(std::move(identity)), before_(last_write(status_of(fd))) {}

void UnchangedCheck::verify() const {
  const struct stat status = status_of(fd_);
  const bool same = identity_.starts_with(kByContent) ? is_sealed(fd_) || by_content(fd_) == identity_
                                                      : identity_.empty() || by_status(status) == identity_;
  if (!same || last_write(status) != before_) {
    fail(SHMT_BAD_MEDIA,
         "the file changed while it was being read, or was renamed or removed (ask again once it is left "
         "alone)");
  }
}

}  // namespace shmt
