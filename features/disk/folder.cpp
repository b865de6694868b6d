#include "features/disk/folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <filesystem>

#include "features/disk/names.hpp"
#include "files/atomic_file.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/segment.hpp"

namespace shmt::disk {
namespace {

constexpr size_t kContentDigits = 64;

void share_folder(const std::string& path, gid_t group) {
  if (chown(path.c_str(), -1, group) != 0 || chmod(path.c_str(), 0770) != 0)
    fail_errno("cannot give the folder {} to group {}", quote(path), group);
}

std::string memo_text(const std::string& name, std::string_view content) {
  return text("{} {}\n", content, crc32_text(text("{}{}", name, content)));
}

}  // namespace

Folder::Folder(FolderSettings settings)
    : settings_(std::move(settings)), trimmer_(settings_.path, settings_.capacity) {}

void Folder::prepare() {
  make_folder(settings_.path);
  trimmer_.look_now();
}

std::string Folder::path_of(std::string_view name) const { return path_in(settings_.path, name); }

UniqueFd Folder::open_file(const std::string& name) const {
  const std::string path = path_of(name);
  UniqueFd file(open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file && errno != ENOENT && errno != ESTALE) fail_errno("cannot open {}", quote(path));
  return file;
}

auto Folder::use_result(const std::string& name, const auto& use) const {
  const UniqueFd file = open_file(name);
  using Result = decltype(use(file.get(), std::declval<ResultFile>()));
  if (!file) return Result();
  try {
    return use(file.get(), ResultFile(file.get(), name));
  } catch (const Damaged& damage) {
    unlink(path_of(name).c_str());
    throw Damaged(text("dropped {}: {}", quote(path_of(name)), damage.what()));
  } catch (const Error& error) {
    fail(error.status(), "cannot use {}: {}", quote(path_of(name)), error.what());
  }
}

std::optional<Description> Folder::describe(const std::string& name) const {
  return use_result(name, [](int, const ResultFile& result) { return std::optional(result.description()); });
}

bool Folder::read(const std::string& name, const Description& description, const ResultFile::Sink& sink) {
  return use_result(name, [&](int file, const ResultFile& result) {
    if (result.description() != description) return false;
    result.read(sink);
    const uint64_t last_use_ns = used_ns(file_status(file));
    set_used(file);
    trimmer_.note_read(last_use_ns, used_ns(file_status(file)));
    return true;
  });
}

void Folder::write(const std::string& name, const std::string& meta, const FinishedResult& result, int buffer,
                   const std::string& nesting) {
  make_file(name, [&](int file) { return write_result(file, name, meta, result, buffer, nesting); });
}

std::string Folder::recall_content(const SourceIdentity& source) const {
  const std::string name = memo_name(source);
  const UniqueFd file = open_file(name);
  if (!file) return "";
  std::string memo(2 * kContentDigits, '\0');
  memo.resize(read_at(file.get(), std::as_writable_bytes(std::span(memo)), 0));
  const std::string content = memo.substr(0, kContentDigits);
  set_used(file.get());
  return memo == memo_text(name, content) ? content : "";
}

void Folder::remember_content(const SourceIdentity& source, const std::string& content) {
  const std::string name = memo_name(source), memo = memo_text(name, content);
  make_file(name, [&](int file) {
    write_at(file, memo, 0);
    return memo.size();
  });
}

void Folder::make_folder(const std::string& path) const {
  int result = mkdir(path.c_str(), 0700);
  if (const std::string parent = std::filesystem::path(path).parent_path();
      result != 0 && errno == ENOENT && !parent.empty()) {
    make_folder(parent);
    result = mkdir(path.c_str(), 0700);
  }
  if (result != 0 && errno != EEXIST) fail_errno("cannot create the folder {}", quote(path));
  if (result == 0 && settings_.group) share_folder(path, *settings_.group);
}

void Folder::make_shard(const std::string& path) const {
  make_folder(path);
  struct stat status {};
  // The process that made the folder may have been killed before it gave it to the group.
  if (settings_.group && stat(path.c_str(), &status) == 0 && status.st_uid == geteuid() &&
      (status.st_mode & S_IRWXG) == 0)
    share_folder(path, *settings_.group);
}

void Folder::make_file(const std::string& name, const std::function<uint64_t(int)>& fill) {
  uint64_t bytes = 0;
  try {
    make_shard(text("{}/{}", settings_.path, shard_of(name)));
    AtomicFile file(path_of(name), static_cast<int>(random_u64() % INT_MAX));
    share_segment(file.fd(), settings_.group, Access::kWrite);
    bytes = fill(file.fd());
    file.commit();
  } catch (const Error& error) {
    // What fills the disk may be stale temporaries, or more than a lowered capacity.
    if (error.status() == SHMT_FULL) trimmer_.look_now();
    fail(error.status(), "cannot keep a result in {}: {}", quote(settings_.path), error.what());
  }
  trimmer_.note_written(name, bytes);
}

}  // namespace shmt::disk
