#include "daemon/store/instance.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

enum class Owner { kThisUser, kAnyIfRoot };

std::optional<struct stat> status_of(const std::string& name) {
  struct stat status {};
  if (lstat(segment_path(name).c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status;
}

// Anybody can make a file with one of our names in /dev/shm.
std::vector<std::string> owned_segments(const std::string& prefix, Owner owner = Owner::kThisUser) {
  std::vector<std::string> names = list_segments(prefix);
  std::erase_if(names, [&](const std::string& name) {
    const auto status = status_of(name);
    return !status || (status->st_uid != geteuid() && !(owner == Owner::kAnyIfRoot && geteuid() == 0));
  });
  return names;
}

UniqueFd lock_registry(const std::string& name) {
  UniqueFd lock = open_segment(name, Access::kWrite);
  if (!try_lock_after_kill(lock.get()))
    fail(SHMT_ALREADY_EXISTS, "a running daemon holds segment {}", quote(name));
  return lock;
}

// Neither half made nor half deleted.
bool is_in_service(int registry) {
  RegistryHeader header{};
  read_at(registry, std::as_writable_bytes(std::span(&header, 1)), 0);
  return header.magic != 0 && header.dead == 0;
}

void mark_dead(int registry) {
  write_at(registry, std::string_view("\1", 1), offsetof(RegistryHeader, dead));
}

void resize(int fd, uint64_t bytes) {
  if (ftruncate(fd, static_cast<off_t>(bytes)) != 0) fail_errno("cannot size a segment");
}

}  // namespace

Instance::Instance(const std::string& socket, std::optional<gid_t> group, const RegistryGeometry& geometry)
    : group_(group), adopted_(false) {
  adopted_ = adopt(socket);
  if (adopted_) return;
  const auto remove_all = [&] {
    std::ranges::for_each(owned_segments(socket_prefix(socket)), remove_segment);
  };
  remove_all();
  try {
    create_fresh(socket, geometry);
  } catch (...) {
    remove_all();
    throw;
  }
}

bool Instance::adopt(const std::string& socket) {
  for (const std::string& name : owned_segments(socket_prefix(socket))) {
    const auto names = SegmentNames::of_registry(name);
    if (!names) continue;
    UniqueFd lock = lock_registry(name);
    if (!is_in_service(lock.get())) continue;
    names_ = *names;
    for (const std::string& part : {names_.pool(), names_.uses()}) {
      if (owned_segments(part).empty()) fail(SHMT_UNSUPPORTED, "segment {} has been deleted", quote(part));
    }
    lock_ = std::move(lock);
    registry_ = open_segment(name, Access::kWrite);
    pool_ = open_segment(names_.pool(), Access::kWrite);
    uses_ = open_segment(names_.uses(), Access::kWrite);
    mapping_ = Mapping(registry_.get(), Access::kWrite, 0, file_size(registry_.get()));
    return true;
  }
  return false;
}

void Instance::create_fresh(const std::string& socket, const RegistryGeometry& geometry) {
  const uint64_t instance = random_u64();
  names_ = SegmentNames::of(socket, instance);
  registry_ = create(names_.registry(), Access::kRead);
  lock_ = lock_registry(names_.registry());
  pool_ = create(names_.pool(), Access::kWrite);
  uses_ = create(names_.uses(), Access::kWrite);
  resize(uses_.get(), geometry.entries * sizeof(uint64_t));
  resize(registry_.get(), geometry.bytes());
  commit_range(registry_.get(), 0, geometry.fixed_bytes());
  mapping_ = Mapping(registry_.get(), Access::kWrite, 0, geometry.bytes());
  geometry.format(registry_memory(), instance, random_u64());
}

bool Instance::purge(const std::string& socket) {
  const auto names = owned_segments(socket_prefix(socket), Owner::kAnyIfRoot);
  for (const std::string& name : names) {
    if (SegmentNames::of_registry(name)) mark_dead(lock_registry(name).get());
  }
  std::ranges::for_each(names, remove_segment);
  return !names.empty();
}

uint64_t Instance::bytes_held(const std::string& socket) {
  uint64_t bytes = 0;
  for (const std::string& name : owned_segments(socket_prefix(socket))) {
    if (const auto status = status_of(name))
      bytes += status->st_blocks * 512 / std::max<nlink_t>(status->st_nlink, 1);
  }
  return bytes;
}

Registry::Backing Instance::registry_backing() const {
  return {[this](uint64_t offset, uint64_t bytes) { commit_range(registry_.get(), offset, bytes); },
          [this](uint32_t count) { commit_range(uses_.get(), 0, count * sizeof(uint64_t)); }};
}

uint64_t Instance::last_use(uint32_t slot) const {
  uint64_t stamp = 0;
  read_at(uses_.get(), std::as_writable_bytes(std::span(&stamp, 1)), slot * sizeof stamp);
  return stamp;
}

UniqueFd Instance::create(const std::string& name, Access access) const {
  UniqueFd segment = create_segment(name);
  share_segment(segment.get(), group_, access);
  return segment;
}

std::vector<std::string> Instance::list(const std::string& prefix) const { return owned_segments(prefix); }

void Instance::renew_access() const {
  for (const std::string& name : list(names_.prefix)) {
    const bool writable =
        name == names_.pool() || name == names_.uses() || name.starts_with(names_.tensors());
    try {
      share_segment(open_segment(name, Access::kRead).get(), group_,
                    writable ? Access::kWrite : Access::kRead);
    } catch (const Error& error) {
      if (error.status() != SHMT_NOT_FOUND) throw;  // a foreign reader may unlink a name at any moment
    }
  }
}

}  // namespace shmt
