#include "features/disk/trimmer.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "features/disk/names.hpp"
#include "files/atomic_file.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"

namespace shmt::disk {
namespace {

// A sample needs enough files, and no dominant one. Otherwise it could look full by chance while the folder
// has room.
constexpr size_t kLeastSampledFiles = 1024;
constexpr uint64_t kLeastFilesInShare = 32;
constexpr uint64_t kLooksPerShare = 25;
constexpr uint64_t kBlockBytes = 4 * kKiB;
// A temporary file that has not changed for this long has lost its writer, even if other nodes' clocks are
// off.
constexpr time_t kStaleSeconds = 600;

struct Sample {
  struct File {
    std::pair<time_t, long> used;
    uint64_t bytes;
    std::string path;
  };

  // A shard that cannot be listed counts as empty.
  void add_shard(const std::string& shard) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(shard, error), end; entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename();
      const bool is_temporary = AtomicFile::is_partial_name(name);
      struct stat status {};
      if (!is_temporary && !is_own_name(name)) continue;
      if (lstat(entry->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      if (!is_temporary) {
        add(entry->path(), status);
      } else if (status.st_mtime + kStaleSeconds < time(nullptr)) {
        unlink(entry->path().c_str());
      }
    }
  }

  void add(const std::string& path, const struct stat& status) {
    const uint64_t size = round_up(std::max<uint64_t>(status.st_size, 1), kBlockBytes);
    files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, size, path});
    bytes += size;
    largest = std::max(largest, size);
  }

  void trim_to(uint64_t share) {
    std::ranges::sort(files, {}, &File::used);
    for (const File& file : files) {
      if (bytes <= share) return;
      if (unlink(file.path.c_str()) == 0 || errno == ENOENT) bytes -= file.bytes;
    }
  }

  std::vector<File> files;
  uint64_t bytes = 0;
  uint64_t largest = 0;
};

}  // namespace

Trimmer::Trimmer(std::string folder, uint64_t capacity)
    : folder_(std::move(folder)), capacity_(capacity), next_shard_(random_u64() % kShards) {}

void Trimmer::note_written(uint64_t bytes) {
  bytes = round_up(bytes, kBlockBytes);
  estimate_ += bytes;
  bytes_until_look_ -= static_cast<int64_t>(bytes);
  while (bytes_until_look_ <= 0) {
    const std::unique_lock lock(looking_, std::try_to_lock);
    if (!lock) return;  // the thread that holds the lock checks again
    if (look()) bytes_until_look_ = 0;
  }
}

void Trimmer::look_now() {
  bytes_until_look_ = 0;
  note_written(0);
}

bool Trimmer::look() {
  const int64_t due = bytes_until_look_;
  Sample sample;
  unsigned shards = 0;
  const auto share = [&] { return capacity_ * shards / kShards; };
  while (shards < kShards &&
         (sample.files.size() < kLeastSampledFiles || share() < kLeastFilesInShare * sample.largest)) {
    sample.add_shard(text("{}/{}", folder_, shard_name(next_shard_++ % kShards)));
    ++shards;
  }
  const uint64_t found_bytes = sample.bytes;
  sample.trim_to(share());
  if (sample.bytes < found_bytes) has_dropped_any_ = true;
  estimate_ = sample.bytes * kShards / shards;
  // Bytes written during this scan count towards the next one. So do those by which a large file overshot the
  // interval, unless this scan covered every shard. The interval is random so that writers do not fall into
  // step.
  const auto interval = static_cast<int64_t>(1 + random_u64() % (2 * share() / kLooksPerShare + 1));
  bytes_until_look_ += shards == kShards ? interval - due : interval;
  return shards < kShards && found_bytes - sample.bytes > share() / 5;
}

}  // namespace shmt::disk
