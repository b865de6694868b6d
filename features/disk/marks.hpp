// What a folder remembers of uses. A file's modification time is its last use, because access times are often
// switched off. A result that was deleted for room may leave a mark with that time, so that whoever writes
// it again knows that it has come back.
//
// Marks are only hints: any of them may be missing, and no failure is reported.
#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace shmt::disk {

uint64_t used_ns(const struct stat& status);
// This fails in a read-only folder, which is harmless, since nothing is deleted there.
inline void set_used(int file) { futimens(file, nullptr); }

struct ListedFile {
  std::string name;
  uint64_t used_ns;
  uint64_t bytes = 0;
};

class Marks {
 public:
  struct Mark {
    uint64_t used_ns;
    bool has_returned;  // before it was last deleted
  };

  Marks(std::string folder, uint64_t capacity) : folder_(std::move(folder)), capacity_(capacity) {}

  // In a large folder only a sample of the results leave marks, which is the same for all who share it.
  // 0 for a file that is not among them.
  uint64_t bytes_stood_for(const std::string& name, uint64_t bytes) const;
  std::optional<Mark> find(const std::string& name) const;
  void forget(const std::string& name) const;
  // Given what some shards held, marks the deleted and drops the oldest marks.
  void renew(const std::vector<ListedFile>& marks, const std::vector<ListedFile>& files,
             const std::vector<ListedFile>& deleted, unsigned shards) const;

 private:
  void leave(const std::string& name, uint64_t time_ns) const;

  std::string folder_;
  uint64_t capacity_;
};

}  // namespace shmt::disk
