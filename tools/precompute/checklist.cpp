#include "tools/precompute/checklist.hpp"

#include <fcntl.h>
#include <sys/vfs.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>

#include "features/disk/names.hpp"
#include "features/recipe/file_system.hpp"
#include "files/digest.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/meta.hpp"
#include "tools/precompute/lines.hpp"
#include "tools/precompute/paths.hpp"
#include "tools/precompute/report.hpp"

namespace shmt::precompute {
namespace {

constexpr std::string_view kChecklistPrefix = ".precompute-checked.";
constexpr uint64_t kSaveInterval = 30 * kSecond;
// Less is checked again sooner than a disk is synced.
constexpr uint64_t kLeastWorkToSave = 16 * kMiB;
constexpr uint64_t kWorkOfOpening = 64 * kKiB;
// Time stamps are coarse, so a younger file may change and keep its status.
constexpr std::chrono::seconds kSettled{2};

// The device is left out, because its number differs between machines and boots.
std::string status_text(const struct stat& status) {
  return text("{}:{}:{}.{}:{}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec,
              status.st_mtim.tv_nsec, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

// Whether the file's change time is set by a kernel or a server. Otherwise it may be an image's, as in a
// squashfs, or made up, and what is mounted there next may have the same.
bool has_real_times(int fd, const struct stat& status) {
  // NFS, Lustre, Ceph, GPFS, BeeGFS and ZFS.
  constexpr std::array<uint32_t, 6> kServed{0x6969,     0x0bd00bd0, 0x00c36400,
                                            0x47504653, 0x19830326, 0x2fc12fc1};
  struct Device {
    dev_t number;
    bool is_served;
    FileSystem system;
  };
  thread_local std::optional<Device> last;  // asking may take a round trip to a server
  if (!last || last->number != status.st_dev) {
    struct statfs about {};
    const bool is_served =
        fstatfs(fd, &about) == 0 && std::ranges::count(kServed, static_cast<uint32_t>(about.f_type)) > 0;
    last = {status.st_dev, is_served, file_system_of(fd)};
  }
  // An image of a local file system has whole seconds.
  return last->is_served || (last->system != FileSystem::kOther && status.st_ctim.tv_nsec != 0);
}

std::string reported_part(const std::string& meta) {
  const nlohmann::json all = parse_meta(meta);
  return nlohmann::json{{"warnings", all.value("warnings", nlohmann::json::array())},
                        {"truncated", all.value("truncated", nlohmann::json()) == true}}
      .dump();
}

}  // namespace

std::string source_status(int fd) {
  const struct stat status = file_status(fd);
  const auto changed =
      std::chrono::seconds(status.st_ctim.tv_sec) + std::chrono::nanoseconds(status.st_ctim.tv_nsec);
  if (!S_ISREG(status.st_mode) || std::chrono::system_clock::now().time_since_epoch() - changed <= kSettled)
    return "";
  if (has_real_times(fd, status)) return status_text(status);
  const uint64_t mount = unique_mount_id(fd);
  return mount == 0 ? "" : disk::memo_name({.name = text("{}:{}", mount, status_text(status))});
}

bool status_shows_writes(int fd) {
  const FileSystem system = file_system_of(fd);
  if (system == FileSystem::kMemory) return false;
  const Writers writers = system == FileSystem::kOther ? Writers::kUnknown : writers_of(fd);
  if (writers == Writers::kSome) return false;
  return (system == FileSystem::kLocal && writers == Writers::kNone) || write_back(fd, system);
}

Checklist::Checklist(const std::string& folder, Shard shard, std::string recipe)
    : path_(text("{}/{}{}", folder, kChecklistPrefix, shard_name(shard))), recipe_(std::move(recipe)) {
  for (const std::string& path : files_starting_with(folder, kChecklistPrefix)) load(path);
  std::ranges::sort(listed_, {}, [](const auto& entry) -> const Mark& { return entry.first; });
}

// Each line is a mark, and the metadata as JSON. A kill or a power cut may have damaged any.
void Checklist::load(const std::string& path) {
  std::ifstream in(path);
  Mark mark{};
  for (std::string line; read_line(in, line);) {
    line.copy(mark.data(), mark.size());
    line.erase(0, mark.size());
    if (metas_.contains(line) || try_parse_json(line).is_object())
      listed_.emplace_back(mark, &*metas_.insert(line).first);
  }
}

Checklist::Mark Checklist::mark_of(const std::string& status, const struct stat& result) const {
  Mark mark{};
  sha256(text("{}\n{}\n{}", recipe_, status, status_text(result))).copy(mark.data(), mark.size());
  return mark;
}

const std::string* Checklist::find(const std::string& status, const struct stat& result) const {
  if (listed_.empty() || status.empty()) return nullptr;
  const Mark mark = mark_of(status, result);
  const auto found = std::ranges::lower_bound(listed_, mark, {},
                                              [](const auto& entry) -> const Mark& { return entry.first; });
  return found != listed_.end() && found->first == mark ? found->second : nullptr;
}

void Checklist::add(const std::string& status, uint64_t source_bytes, const std::string& result,
                    const std::string& meta) {
  struct stat about {};
  if (status.empty() || stat(result.c_str(), &about) != 0) return;
  const Mark mark = mark_of(status, about);
  const std::string line = std::string(mark.begin(), mark.end()) + reported_part(meta) + "\n";
  const std::scoped_lock lock(mutex_);
  UniqueFd& witness = unsaved_.file_systems[about.st_dev];
  if (!witness) witness.reset(open(result.c_str(), O_RDONLY | O_CLOEXEC));
  unsaved_.lines += line;
  unsaved_.work += source_bytes + about.st_size + kWorkOfOpening;
  save_when_due();
}

void Checklist::save() {
  Batch batch;
  {
    const std::scoped_lock lock(mutex_);
    if (unsaved_.work < kLeastWorkToSave) return;
    std::swap(batch, unsaved_);
  }
  // A power cut can tear a result and leave its status as it was.
  const auto reaches_disk = [](const auto& entry) { return syncfs(entry.second.get()) == 0; };
  if (!std::ranges::all_of(batch.file_systems, reaches_disk)) return;
  const std::scoped_lock lock(mutex_);
  std::ofstream(path_, std::ios::app) << batch.lines;
}

void Checklist::save_when_due() {
  if (now_ns() - saved_ns_ < kSaveInterval) return;
  if (saving_.valid() && saving_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
  saved_ns_ = now_ns();
  saving_ = std::async(std::launch::async, [this] { save(); });
}

}  // namespace shmt::precompute
