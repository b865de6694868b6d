// The results that were found up to date, each by the status of its file and of its source. It saves a
// resumed run from reading the whole dataset, and nothing else depends on it: it may be deleted, or fail to
// be written.
#pragma once

#include <sys/stat.h>

#include <array>
#include <future>
#include <map>
#include <mutex>
#include <set>

#include "libshm/base/unique_fd.hpp"
#include "tools/precompute/plan.hpp"

namespace shmt::precompute {

// An open source's inode, size and times, in a form that other machines see too where that is safe. Empty if
// they might stay the same through a change of its content.
std::string source_status(int fd);
// Whether that holds also for a write through a mapping that exists now. Ask before the content is read.
bool status_shows_writes(int fd);

// Any thread may use it.
class Checklist {
 public:
  // Reads the lists of all shards, since a source moves to another shard when the dataset grows.
  Checklist(const std::string& folder, Shard shard, std::string recipe);

  // `status` is a source_status(). Gives the part of the result's metadata that a report needs, if an earlier
  // run has listed it; else null.
  const std::string* find(const std::string& status, const struct stat& result) const;
  void add(const std::string& status, uint64_t source_bytes, const std::string& result,
           const std::string& meta);

  // What was added counts only once it is saved, which waits for the results to reach the disk. That also
  // happens by itself, in the background, while results are being added.
  void save();

 private:
  using Mark = std::array<char, 32>;
  struct Batch {
    std::string lines;
    uint64_t work = 0;                       // that it saves, in bytes to read
    std::map<dev_t, UniqueFd> file_systems;  // a result on each
  };

  Mark mark_of(const std::string& status, const struct stat& result) const;
  void load(const std::string& path);
  void save_when_due();  // with the mutex held

  std::string path_;
  std::string recipe_;
  std::set<std::string> metas_;
  std::vector<std::pair<Mark, const std::string*>> listed_;  // sorted
  std::mutex mutex_;
  Batch unsaved_;
  uint64_t saved_ns_ = now_ns();
  std::future<void> saving_;  // last, so that it is waited for first
};

}  // namespace shmt::precompute
