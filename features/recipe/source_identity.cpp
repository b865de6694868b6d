#include "features/recipe/source_identity.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <ctime>
#include <span>
#include <thread>

#include "features/recipe/file_system.hpp"
#include "features/recipe/mapped_file.hpp"
#include "features/recipe/recipe.hpp"
#include "files/digest.hpp"
#include "libshm/base/blake3.hpp"
#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"
#include "libshm/format/media_limits.hpp"

namespace shmt {
namespace {

// Hashing this much costs little beside decoding it, and lets copies share their results.
constexpr uint64_t kMostAlwaysHashed = kMiB;
// Time stamps are coarse and inodes are reused, so a file this young may change and keep its status.
constexpr std::chrono::seconds kSettled{2};
// Time stamps that have fractions of a second advance at least this often.
constexpr std::chrono::nanoseconds kLongestTick = std::chrono::milliseconds(11);
constexpr std::string_view kByContent = "sha256:";
constexpr std::string_view kByDigest = "blake3:";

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
  return text("{}:{}:{}.{}:{}", status.st_dev, status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec,
              last_write(status));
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

void check_wanted(const std::stop_token& stop) {
  if (stop.stop_requested()) fail(SHMT_ABORTED, "nobody waits for the file any more");
}

std::string by_content(int fd, const std::stop_token& stop = {}) {
  return std::string(kByContent) + sha256_of(fd, [&](uint64_t) { check_wanted(stop); });
}

// Of the start, the middle and the end of a large file. It tells most files apart whose statuses are equal.
std::string sample_of(int fd, uint64_t size) {
  Digest hash(Digest::Algorithm::kSha256);
  std::array<char, 16 * kKiB> block;
  for (const uint64_t offset : {uint64_t{0}, size / 2, size - block.size()})
    hash.add({block.data(), read_at(fd, std::as_writable_bytes(std::span(block)), offset)});
  return hash.finish();
}

// By the clock that stamps files.
std::chrono::nanoseconds time_since_change(const struct stat& status) {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return std::chrono::seconds(now.tv_sec - status.st_ctim.tv_sec) +
         std::chrono::nanoseconds(now.tv_nsec - status.st_ctim.tv_nsec);
}

// Whether a write to a local file would now get another time stamp than its last change did.
bool tick_is_over(const struct stat& status, bool may_wait) {
  if (status.st_ctim.tv_nsec == 0) return time_since_change(status) > kSettled;
  if (may_wait && time_since_change(status).count() <= 0) std::this_thread::sleep_for(kLongestTick);
  return time_since_change(status).count() > 0;
}

bool is_sealed(int fd) {
  constexpr int kImmutable = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE;
  const int seals = fcntl(fd, F_GET_SEALS);
  return seals > 0 && (seals & kImmutable) == kImmutable;
}

// The digest is taken here, so no client can make one stand for other bytes. It also saves the SHA-256 of
// bytes that come again. A sparse file gets none, because reading its holes through a mapping would take
// memory.
std::string name_by_digest(int fd, const struct stat& status, KnownFiles& known,
                           const std::stop_token& stop) {
  constexpr size_t kBytesAtOnce = 16 * kMiB;
  if (status.st_size == 0 || status.st_blocks * 512 < status.st_size) return by_content(fd, stop);
  const MappedFile content(fd);
  const std::string_view bytes = content.bytes();
  Blake3 hash;
  for (size_t done = 0; done < bytes.size(); done += kBytesAtOnce) {
    check_wanted(stop);
    hash.add(bytes.substr(done, kBytesAtOnce));
  }
  const std::string place = std::string(kByDigest) + hash.finish();
  if (const auto name = known.name_of(place)) return *name;
  std::string name = by_content(fd, stop);
  known.add(place, name);
  return name;
}

// Two images of a file system can have the same inodes and times, which are then whole seconds.
bool is_unique(uint64_t mount, const struct stat& status) {
  return mount != 0 || status.st_ctim.tv_nsec != 0;
}

// By its content. If its status vouches for that, nobody needs to hash it again. It is not written back,
// which would cost more than a hash.
SourceIdentity identify_local(int fd, const struct stat& status, bool may_wait, KnownFiles& known,
                              const std::stop_token& stop) {
  const uint64_t mount = unique_mount_id(fd);
  const std::string status_text = by_status(status), place = text("hashed:{}:{}", mount, status_text);
  if (const auto name = known.name_of(place)) return {*name, status_text};
  const bool vouches =
      is_unique(mount, status) && tick_is_over(status, may_wait) && writers_of(fd) == Writers::kNone;
  const std::string name = by_content(fd, stop);
  if (!vouches || by_status(status_of(fd)) != status_text) return {name};
  known.add(place, name);
  return {name, status_text};
}

// Of a large file that has settled. Nothing if its status cannot be made to vouch for it.
std::optional<SourceIdentity> identify_by_status(int fd, const struct stat& status, FileSystem system,
                                                 KnownFiles& known) {
  // What lies under an overlay may be memory.
  if (system == FileSystem::kOverlay && writers_of(fd) == Writers::kSome) return std::nullopt;
  const uint64_t mount = unique_mount_id(fd);
  const std::string status_text = by_status(status);
  SourceIdentity identity{text("mount:{}:{}", mount, status_text), status_text};
  if (known.name_of(identity.name)) return identity;
  const bool has_no_writer = system == FileSystem::kLocal && writers_of(fd) == Writers::kNone;
  if (!(has_no_writer || write_back(fd, system)) || by_status(status_of(fd)) != status_text)
    return std::nullopt;
  if (system != FileSystem::kOther && is_unique(mount, status)) {
    known.add(identity.name, identity.name);
  } else {
    identity.name += ":" + sample_of(fd, static_cast<uint64_t>(status.st_size));
  }
  return identity;
}

// The formats in which large still images are common.
bool starts_as_photo(int fd) {
  using namespace std::string_view_literals;
  std::array<char, 4> start{};
  read_at(fd, std::as_writable_bytes(std::span(start)), 0);
  return std::ranges::any_of(std::array{"\xff\xd8\xff"sv, "\x89PNG"sv, "II*\0"sv, "MM\0*"sv, "BM"sv},
                             [&](std::string_view signature) {
                               return std::string_view(start.data(), start.size()).starts_with(signature);
                             });
}

// A name that no other request will have.
SourceIdentity identify_once(const struct stat& status) {
  return {text("once:{}:{}", now_ns(), by_status(status)), by_status(status)};
}

[[noreturn]] void fail_changed() { throw Error(SHMT_BAD_MEDIA, std::string(kSourceChanged)); }

}  // namespace

SourceIdentity identify_source(int fd, KnownFiles& known, const FeatureKind& kind,
                               const std::stop_token& stop, bool notes_digest) {
  const struct stat status = status_of(fd);
  check_file_size(kind.name, static_cast<uint64_t>(status.st_size));
  const bool is_large = static_cast<uint64_t>(status.st_size) > kMostAlwaysHashed;
  if (is_sealed(fd)) return {notes_digest ? name_by_digest(fd, status, known, stop) : by_content(fd, stop)};
  const FileSystem system = file_system_of(fd);
  if (system != FileSystem::kMemory && is_large && time_since_change(status) > kSettled) {
    if (const auto identity = identify_by_status(fd, status, system, known)) return *identity;
  } else if (kind.is_probe && is_large && starts_as_photo(fd)) {
    return identify_once(status);  // reading the header again costs less than hashing the image
  } else if (system == FileSystem::kLocal) {
    // The request that follows a probe makes a wait worth while.
    return identify_local(fd, status, is_large && kind.is_probe, known, stop);
  }
  return {by_content(fd, stop)};
}

std::optional<SourceIdentity> identify_digest(const std::string& digest, const KnownFiles& known) {
  const auto name = known.name_of(std::string(kByDigest) + digest);
  return name ? std::optional(SourceIdentity{*name}) : std::nullopt;
}

std::string content_named_by(const SourceIdentity& identity) {
  return identity.name.starts_with(kByContent) ? identity.name.substr(kByContent.size()) : "";
}

std::string hash_content(int fd, const SourceIdentity& identity,
                         const std::function<void(uint64_t)>& progress) {
  const std::string content = sha256_of(fd, progress);
  return by_status(status_of(fd)) == identity.status ? content : "";
}

bool read_unchanged(int fd, const SourceIdentity& identity, const std::function<void(bool)>& read) {
  const struct stat before = status_of(fd);
  const bool is_hashed = identity.name.starts_with(kByContent);
  try {
    read(is_hashed || identity.status == by_status(before));
  } catch (const Error&) {
    // The failure must not be held against other files that have the content which this one had.
    if (is_hashed && !is_sealed(fd) && identity.status != by_status(status_of(fd)) &&
        by_content(fd) != identity.name)
      fail_changed();
    throw;
  }
  const struct stat after = status_of(fd);
  if (last_write(after) != last_write(before)) fail_changed();
  if (identity.name.empty() || is_sealed(fd)) return is_hashed;
  if (is_hashed) {
    if (identity.status != by_status(after) && by_content(fd) != identity.name) fail_changed();
  } else if (!identity.status.ends_with(":" + last_write(after))) {
    fail_changed();
  }
  if (by_status(status_of(fd)) == by_status(before)) return is_hashed || identity.status == by_status(after);
  // A rename moves the change time, and so does a writer that puts the old modification time back.
  const std::string content = is_hashed ? identity.name : by_content(fd);
  read(false);
  if (by_content(fd) != content || last_write(status_of(fd)) != last_write(before)) fail_changed();
  return false;
}

}  // namespace shmt
