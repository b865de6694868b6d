#include "features/recipe/source_identity.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <thread>

#include "features/recipe/recipe.hpp"
#include "files/digest.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"
#include "libshm/format/media_limits.hpp"
#include "libshm/format/segment.hpp"

namespace shmt {
namespace {

// Time stamps are coarse and inodes are reused, so a file this young may change and keep its identity.
constexpr std::chrono::seconds kSettled{2};
// Time stamps that have fractions of a second advance at least this often.
constexpr std::chrono::nanoseconds kLongestTick = std::chrono::milliseconds(11);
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

// Unlike the change time, this survives a rename or an unlink, which leave the content alone.
std::string last_write(const struct stat& status) {
  return text("{}:{}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

std::string by_status(const struct stat& status) {
  return text("file:{}:{}:{}.{}:{}", status.st_dev, status.st_ino, status.st_ctim.tv_sec,
              status.st_ctim.tv_nsec, last_write(status));
}

std::string sha256_of(int fd, const std::function<void(uint64_t)>& progress) {
  Digest hash(Digest::Algorithm::kSha256);
  std::array<char, 64 * kKiB> block;
  // Up to the size at the start, or a file that keeps growing would never be done.
  for (uint64_t offset = 0, size = file_size(fd); offset < size; offset += block.size()) {
    progress(block.size());
    hash.add({block.data(), read_at(fd, std::as_writable_bytes(std::span(block)), offset)});
  }
  return hash.finish();
}

std::string by_content(int fd, const std::stop_token& stop = {}) {
  const auto check_wanted = [&](uint64_t) {
    if (stop.stop_requested()) fail(SHMT_ABORTED, "nobody waits for the file any more");
  };
  return std::string(kByContent) + sha256_of(fd, check_wanted);
}

std::chrono::nanoseconds time_since_change(const struct stat& status) {
  return std::chrono::system_clock::now().time_since_epoch() - std::chrono::seconds(status.st_ctim.tv_sec) -
         std::chrono::nanoseconds(status.st_ctim.tv_nsec);
}

// Comparing two sealed files is several times as fast as hashing one. Sparse ones are left out, because
// reading their holes through a mapping would take memory.
bool have_same_bytes(int one, int other) {
  const uint64_t size = file_size(one);
  const auto is_dense = [&](int fd) {
    return static_cast<uint64_t>(file_status(fd).st_blocks) * 512 >= size;
  };
  if (size == 0 || size != file_size(other) || !is_dense(one) || !is_dense(other)) return false;
  const Mapping first(one, Access::kRead, 0, size), second(other, Access::kRead, 0, size);
  return std::memcmp(first.data(), second.data(), size) == 0;
}

[[noreturn]] void fail_changed() {
  fail(SHMT_BAD_MEDIA, "the file changed while it was being read (ask again once it is left alone)");
}

}  // namespace

bool is_sealed(int fd) {
  constexpr int kImmutable = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
  const int seals = fcntl(fd, F_GET_SEALS);
  return seals > 0 && (seals & kImmutable) == kImmutable;
}

SourceIdentity identify_source(int fd, std::span<const ProbedSource> probed, const FeatureKind& kind,
                               const std::stop_token& stop) {
  const struct stat status = status_of(fd);
  check_file_size(kind.name, static_cast<uint64_t>(status.st_size));
  const bool sealed = is_sealed(fd);
  const std::string status_text = by_status(status);
  for (const ProbedSource& earlier : probed) {
    if (sealed ? earlier.sealed && have_same_bytes(fd, earlier.sealed->get())
               : earlier.identity.probed_status == status_text)
      return earlier.identity;
  }
  const std::chrono::nanoseconds age = time_since_change(status);
  if (!sealed && age > kSettled) return {status_text};
  if (sealed || !kind.is_probe || status.st_ctim.tv_nsec == 0) return {by_content(fd, stop)};
  // Once the tick of its last change is over, any write shows in the file's status.
  std::this_thread::sleep_for(std::min(kLongestTick - age, kLongestTick));
  return {by_content(fd, stop), status_text};
}

std::string content_named_by(const SourceIdentity& identity) {
  return identity.name.starts_with(kByContent) ? identity.name.substr(kByContent.size()) : "";
}

std::string hash_content(int fd, const SourceIdentity& identity,
                         const std::function<void(uint64_t)>& progress) {
  const std::string content = sha256_of(fd, progress);
  return by_status(status_of(fd)) == identity.name ? content : "";
}

bool read_unchanged(int fd, const SourceIdentity& identity, bool for_probe,
                    const std::function<void(bool)>& read) {
  const struct stat before = status_of(fd);
  const bool is_hashed = identity.name.starts_with(kByContent);
  read(is_hashed || identity.name == by_status(before));
  const struct stat after = status_of(fd);
  if (last_write(after) != last_write(before)) fail_changed();
  if (identity.name.empty() || is_sealed(fd)) return is_hashed;
  if (is_hashed) {
    // A probe's result is only used for this file, so its status is proof enough. Other results serve every
    // file with the same content, so they are hashed again.
    const bool status_vouches = for_probe && identity.probed_status == by_status(after);
    if (!status_vouches && by_content(fd) != identity.name) fail_changed();
  } else if (!identity.name.ends_with(":" + last_write(after))) {
    fail_changed();
  }
  if (by_status(status_of(fd)) == by_status(before)) return is_hashed || identity.name == by_status(after);
  // A rename moves the change time, and so does a writer that puts the old modification time back.
  const std::string content = is_hashed ? identity.name : by_content(fd);
  read(false);
  if (by_content(fd) != content || last_write(status_of(fd)) != last_write(before)) fail_changed();
  return false;
}

}  // namespace shmt
