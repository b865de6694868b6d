#include "daemon/features/media_limits.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

constexpr uint64_t kMaxPrefetches = 8192;
constexpr uint64_t kLeastByteLimit = 128 * kMiB;

uint64_t open_file_limit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

uint64_t bytes_kept_by(const Task& task) { return task.source_has_no_name ? task.source_bytes : 0; }

}  // namespace

// Each caller who waits has a connection too, and the rest is for connections and lease tables.
MediaLimits::MediaLimits(uint64_t capacity)
    : max_descriptors_(open_file_limit() / 3),
      max_prefetches_(std::min(kMaxPrefetches, open_file_limit() / 4)),
      max_bytes_(std::max(kLeastByteLimit, capacity / 4)) {}

void MediaLimits::check_descriptors(size_t held) const {
  if (held < max_descriptors_) return;
  fail(SHMT_FULL, "{} media files are queued, which is a third of the daemon's limit on open files", held);
}

void MediaLimits::add_prefetch(const Task& task) {
  if (prefetches_ >= max_prefetches_)
    fail(SHMT_FULL, "{} computations are queued, which is the limit for a prefetch", prefetches_);
  if (bytes_ > 0 && bytes_kept_by(task) > 0 && bytes_ + bytes_kept_by(task) > max_bytes_) {
    fail(SHMT_FULL,
         "prefetches hold {} of media in memory, and the limit is {} (wait for some, or pass paths)",
         human_bytes(bytes_), human_bytes(max_bytes_));
  }
  ++prefetches_;
  bytes_ += bytes_kept_by(task);
}

void MediaLimits::remove_prefetch(const Task& task) {
  --prefetches_;
  bytes_ -= bytes_kept_by(task);
}

}  // namespace shmt
