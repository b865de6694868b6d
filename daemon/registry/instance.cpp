#include "daemon/registry/instance.hpp"

#include <sys/stat.h>

#include <algorithm>

#include <filesystem>
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/lease_count.hpp"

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

void clear_ephemeral_mark(RegistryHeader& header) {
  if (header.magic == kRegistryMagic && header.layout_version == kLayoutVersion) header.is_ephemeral = 0;
}

bool is_marked_ephemeral(int registry) {
  RegistryHeader header{};
  read_at(registry, std::as_writable_bytes(std::span(&header, 1)), 0);
  return header.magic == kRegistryMagic && header.layout_version == kLayoutVersion &&
         header.is_ephemeral != 0;
}

bool has_clients(const SegmentNames& names) {
  return std::ranges::any_of(owned_segments(names.lease_tables()), [](const std::string& table) {
    return is_locked(open_segment(table, Access::kRead).get());
  });
}

// Whether `name` is then that file.
bool link_segment(const std::string& existing, const std::string& name) {
  const auto status = status_of(existing);
  if (!status || status->st_uid != geteuid()) return false;
  std::error_code missing;
  return link(segment_path(existing).c_str(), segment_path(name).c_str()) == 0 ||
         std::filesystem::equivalent(segment_path(existing), segment_path(name), missing);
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
    for (const std::string& part : names_.permanent()) link_segment(names_.spare_link(part), part);
    for (const std::string& part : {names_.pool(), names_.uses()}) {
      if (owned_segments(part).empty()) fail(SHMT_UNSUPPORTED, "segment {} has been deleted", quote(part));
    }
    lock_ = std::move(lock);
    registry_ = open_segment(name, Access::kWrite);
    pool_ = open_segment(names_.pool(), Access::kWrite);
    uses_ = open_segment(names_.uses(), Access::kWrite);
    mapping_ = Mapping(registry_.get(), Access::kWrite, 0, file_size(registry_.get()));
    if (mapping_.size() >= sizeof(RegistryHeader))
      clear_ephemeral_mark(*reinterpret_cast<RegistryHeader*>(mapping_.data()));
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

size_t Instance::purge_abandoned(const std::string& own_socket) {
  size_t purged = 0;
  const std::string own_prefix = socket_prefix(own_socket);
  for (const std::string& name : owned_segments(kSegmentPrefix)) {
    const auto names = SegmentNames::of_registry(name);
    if (!names || name.starts_with(own_prefix)) continue;
    try {
      const UniqueFd registry = open_segment(name, Access::kWrite);
      // The mark is read again under the lock, and first without it so that no service's start is held up.
      if (!is_marked_ephemeral(registry.get()) || !try_lock(registry.get()) ||
          !is_marked_ephemeral(registry.get()) || has_clients(*names)) {
        continue;
      }
      mark_dead(registry.get());
      for (const std::string& part : names->permanent()) remove_segment(names->spare_link(part));
      for (const std::string& part : owned_segments(names->prefix + ".")) {
        if (part != name) remove_segment(part);
      }
      remove_segment(name);  // last, so that the next start finishes this if it is cut short
      ++purged;
    } catch (const Error&) {
      // Somebody else has just deleted it.
    }
  }
  return purged;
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
          [this](uint32_t count) {
            for (const int words : {uses_.get(), counts_.get()})
              commit_range(words, 0, count * sizeof(uint64_t));
          },
          [this](uint64_t id) {
            const uint64_t word = first_count_word(id);
            write_at(counts_.get(), {reinterpret_cast<const char*>(&word), sizeof word},
                     slot_of(id) * sizeof word);
          }};
}

uint64_t Instance::last_use(uint32_t slot) const { return read_word(uses_.get(), slot * sizeof(uint64_t)); }

std::vector<uint64_t> Instance::last_uses(uint32_t slots) const {
  std::vector<uint64_t> times(slots);
  read_at(uses_.get(), std::as_writable_bytes(std::span(times)), 0);
  return times;
}

bool Instance::writer_lives(uint64_t number) const { return is_byte_locked(writers_.get(), number); }

UniqueFd Instance::create(const std::string& name, Access access) const {
  UniqueFd segment = create_segment(name);
  share_segment(segment.get(), group_, access);
  return segment;
}

std::vector<std::string> Instance::list(const std::string& prefix) const { return owned_segments(prefix); }

void Instance::complete(uint32_t entries, uint32_t entries_used) {
  const auto open_or_create = [&](const std::string& name, Access for_group) {
    return list(name).empty() ? create(name, for_group) : open_segment(name, Access::kWrite);
  };
  writers_ = open_or_create(names_.writers(), Access::kRead);
  const UniqueFd losses = open_or_create(names_.losses(), Access::kRead);
  commit_range(losses.get(), 0, Losses::kBytes);
  losses_ = Losses(losses.get(), Access::kWrite);
  counts_ = open_or_create(names_.counts(), Access::kWrite);
  resize(counts_.get(), entries * sizeof(uint64_t));
  if (entries_used > 0) commit_range(counts_.get(), 0, entries_used * sizeof(uint64_t));
  for (const std::string& name : names_.permanent()) {
    if (!link_segment(name, names_.spare_link(name)))
      fail(SHMT_UNAVAILABLE, "cannot give segment {} a second name", quote(name));
  }
}

void Instance::mark_ephemeral() const {
  reinterpret_cast<RegistryHeader*>(mapping_.data())->is_ephemeral = 1;
}

bool Instance::has_all_names() const {
  return std::ranges::all_of(names_.permanent(), [&](const std::string& name) {
    return status_of(name) && status_of(names_.spare_link(name));
  });
}

std::vector<std::string> Instance::restore_names() const {
  std::vector<std::string> lost;
  for (const std::string& name : names_.permanent()) {
    if (link_segment(names_.spare_link(name), name)) continue;
    remove_segment(name);
    lost.push_back(name);
  }
  return lost;
}

void Instance::renew_access() const {
  for (const std::string& name : list(names_.prefix)) {
    const bool writable = name == names_.pool() || name == names_.uses() || name == names_.counts() ||
                          name.starts_with(names_.tensors());
    try {
      share_segment(open_segment(name, Access::kRead).get(), group_,
                    writable ? Access::kWrite : Access::kRead);
    } catch (const Error& error) {
      if (error.status() != SHMT_NOT_FOUND) throw;  // a foreign reader may unlink a name at any moment
    }
  }
}

}  // namespace shmt
