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
constexpr int kFilesPerSparedFile = 32;
constexpr uint64_t kBlockBytes = 4 * kKiB;
// A temporary file that has not changed for this long has lost its writer, even if other nodes' clocks are
// off.
constexpr time_t kStaleSeconds = 600;

// False if the use tells nothing.
bool note_use(EpochDetector& detector, uint64_t used_ns, uint64_t now_ns) {
  if (detector.soon_ns() == 0 || now_ns <= used_ns + detector.at_once_ns()) return false;
  detector.note_next_use(now_ns < used_ns + detector.soon_ns());
  return true;
}

struct Sample {
  // A shard that cannot be listed counts as empty.
  void add_shard(const std::string& shard) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry(shard, error), end; entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename();
      const bool is_temporary = AtomicFile::is_partial_name(name), is_counted = is_own_name(name);
      struct stat status {};
      if (!is_temporary && !is_counted && name != mark_name(name)) continue;
      if (lstat(entry->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
      if (is_counted) {
        add({name, used_ns(status), round_up(std::max<uint64_t>(status.st_size, 1), kBlockBytes)});
      } else if (!is_temporary) {
        marks.push_back({name, used_ns(status)});
      } else if (status.st_mtime + kStaleSeconds < time(nullptr)) {
        unlink(entry->path().c_str());
      }
    }
  }

  void add(const ListedFile& file) {
    files.push_back(file);
    bytes += file.bytes;
    largest = std::max(largest, file.bytes);
  }

  void sort_for_deletion(const EpochDetector& detector) {
    std::ranges::sort(files, {}, &ListedFile::used_ns);
    if (!detector.sees_epochs()) return;
    const auto live = std::ranges::lower_bound(files, detector.stale_before_ns(), {}, &ListedFile::used_ns);
    // The very last are spared: other nodes may be about to read them.
    std::reverse(live, files.end() - (files.end() - live + kFilesPerSparedFile - 1) / kFilesPerSparedFile);
  }

  // Returns those that it deleted.
  std::vector<ListedFile> trim_to(const std::string& folder, uint64_t share) {
    std::vector<ListedFile> deleted;
    for (const ListedFile& file : files) {
      if (bytes <= share) break;
      if (unlink(path_in(folder, file.name).c_str()) == 0) {
        deleted.push_back(file);
      } else if (errno != ENOENT) {
        continue;
      }
      bytes -= file.bytes;
    }
    return deleted;
  }

  std::vector<ListedFile> files, marks;
  uint64_t bytes = 0;
  uint64_t largest = 0;
};

}  // namespace

Trimmer::Trimmer(std::string folder, uint64_t capacity, uint64_t seed)
    : folder_(std::move(folder)), capacity_(capacity), next_shard_(seed % kShards) {}

void Trimmer::note_written(const std::string& name, uint64_t bytes) {
  bytes = round_up(bytes, kBlockBytes);
  note_miss(name, bytes);
  estimate_ += bytes;
  bytes_until_look_ -= static_cast<int64_t>(bytes);
  look_if_due();
}

// All times are those of files, since a server's clock may differ from this node's.
void Trimmer::note_miss(const std::string& name, uint64_t bytes) {
  const uint64_t weight = marks_.bytes_stood_for(name, bytes);
  struct stat written {};
  if (weight == 0 || lstat(path_in(folder_, name).c_str(), &written) != 0) return;
  const auto mark = marks_.find(name);
  {
    const std::lock_guard lock(detecting_);
    if (mark && detector_.remembers(mark->used_ns)) {
      detector_.note_return(weight, capacity_, mark->used_ns, used_ns(written), !mark->has_returned);
      note_use(detector_, mark->used_ns, used_ns(written));
      return;
    }
    detector_.note_new(weight, capacity_);
  }
  if (mark) marks_.forget(name);
}

void Trimmer::note_read(uint64_t last_use_ns, uint64_t now_ns) {
  const std::lock_guard lock(detecting_);
  if (note_use(detector_, last_use_ns, now_ns)) detector_.note_gap(now_ns - last_use_ns);
}

void Trimmer::look_if_due() {
  while (bytes_until_look_ <= 0) {
    const std::unique_lock lock(looking_, std::try_to_lock);
    if (!lock) return;  // the thread that holds the lock checks again
    if (look()) bytes_until_look_ = 0;
  }
}

void Trimmer::look_now() {
  bytes_until_look_ = 0;
  look_if_due();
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
  sample.sort_for_deletion([&] {
    const std::lock_guard lock(detecting_);
    return detector_;
  }());
  marks_.renew(sample.marks, sample.files, sample.trim_to(folder_, share()), shards);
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
