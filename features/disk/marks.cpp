#include "features/disk/marks.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "features/disk/names.hpp"
#include "libshm/base/clock.hpp"
#include "libshm/base/unique_fd.hpp"

namespace shmt::disk {
namespace {

constexpr uint64_t kMostSampledResults = 1 << 14;
// Enough for a dataset of as many times the capacity. Each mark costs as much to list as a result.
constexpr size_t kMarksPerResult = 5;
constexpr size_t kLeastMarksInShard = 4;

}  // namespace

uint64_t used_ns(const struct stat& status) {
  return std::clamp<time_t>(status.st_mtim.tv_sec, 0, kForever / kSecond) * kSecond + status.st_mtim.tv_nsec;
}

uint64_t Marks::bytes_stood_for(const std::string& name, uint64_t bytes) const {
  if (!is_result_name(name)) return 0;
  const uint64_t least = capacity_ / kMostSampledResults;
  if (bytes >= least) return bytes;
  // Digits that do not choose the shard.
  return std::strtoull(name.substr(2, 14).c_str(), nullptr, 16) % least < bytes ? least : 0;
}

std::optional<Marks::Mark> Marks::find(const std::string& name) const {
  struct stat status {};
  if (lstat(path_in(folder_, mark_name(name)).c_str(), &status) != 0) return std::nullopt;
  return Mark{used_ns(status), status.st_size > 0};
}

void Marks::forget(const std::string& name) const { unlink(path_in(folder_, mark_name(name)).c_str()); }

void Marks::leave(const std::string& name, uint64_t time_ns) const {
  const std::string path = path_in(folder_, mark_name(name));
  // A new file, since only its owner may choose a file's time.
  const bool has_returned = unlink(path.c_str()) == 0;
  const UniqueFd file(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return;
  const timespec time{static_cast<time_t>(time_ns / kSecond), static_cast<long>(time_ns % kSecond)};
  if ((has_returned && ftruncate(file.get(), 1) != 0) ||
      futimens(file.get(), std::array{time, time}.data()) != 0)
    unlink(path.c_str());
}

void Marks::renew(const std::vector<ListedFile>& marks, const std::vector<ListedFile>& files,
                  const std::vector<ListedFile>& deleted, unsigned shards) const {
  const auto is_sampled = [&](const ListedFile& file) { return bytes_stood_for(file.name, file.bytes) > 0; };
  const size_t results =
      std::ranges::count_if(files, is_sampled) - std::ranges::count_if(deleted, is_sampled);
  const size_t most = std::max(kMarksPerResult * results, kLeastMarksInShard * shards);

  std::vector<ListedFile> all = marks;
  std::ranges::copy_if(deleted, std::back_inserter(all), is_sampled);
  std::ranges::sort(all, {}, &ListedFile::used_ns);
  // The oldest first, so that the old mark of a file that was just deleted does not take its new one along.
  for (size_t i = 0; i < all.size(); ++i) {
    const bool is_kept = all.size() - i <= most, exists = all[i].bytes == 0;
    if (exists && !is_kept) forget(all[i].name);
    if (!exists && is_kept) leave(all[i].name, all[i].used_ns);
  }
}

}  // namespace shmt::disk
