#include "libshm/format/segment.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <boost/interprocess/mapped_region.hpp>
#include <boost/interprocess/shared_memory_object.hpp>
#include <filesystem>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/layout.hpp"

namespace shmt {
namespace {

namespace bip = boost::interprocess;

bip::mode_t mode_of(Access access) { return access == Access::kWrite ? bip::read_write : bip::read_only; }

template <typename How>
UniqueFd segment_fd(How how, const std::string& name, Access access, const char* verb, auto... permissions) {
  try {
    const bip::shared_memory_object segment(how, name.c_str(), mode_of(access), permissions...);
    UniqueFd fd(fcntl(segment.get_mapping_handle().handle, F_DUPFD_CLOEXEC, 0));
    if (!fd) fail_errno("cannot {} segment {}", verb, quote(name));
    return fd;
  } catch (const bip::interprocess_exception& error) {
    throw_system_error(error.get_native_error(), text("cannot {} segment {}", verb, quote(name)));
  }
}

// What mapped_region needs of a descriptor.
struct Mappable {
  int fd;
  bip::mapping_handle_t get_mapping_handle() const {
    return bip::ipcdetail::mapping_handle_from_file_handle(fd);
  }
};

// Address space for `bytes`, starting on a huge page.
std::byte* reserve_aligned(size_t bytes) {
  const size_t length = round_up(bytes, static_cast<uint64_t>(getpagesize()));
  void* area =
      mmap(nullptr, length + kHugePage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (area == MAP_FAILED)
    fail_errno("cannot map {} of shared memory (is ulimit -v set?)", human_bytes(bytes));
  const auto address = reinterpret_cast<uintptr_t>(area);
  const size_t before = round_up(address, kHugePage) - address;
  std::byte* start = static_cast<std::byte*>(area) + before;
  if (before > 0) munmap(area, before);
  munmap(start + length, kHugePage - before);
  return start;
}

}  // namespace

UniqueFd create_segment(const std::string& name) {
  return segment_fd(bip::create_only, name, Access::kWrite, "create", bip::permissions(0600));
}

UniqueFd open_segment(const std::string& name, Access access) {
  return segment_fd(bip::open_only, name, access, "open");
}

void remove_segment(const std::string& name) { bip::shared_memory_object::remove(name.c_str()); }

std::vector<std::string> list_segments(std::string_view prefix) {
  std::vector<std::string> names;
  for (const auto& file : std::filesystem::directory_iterator(kSegmentFolder)) {
    std::string name = file.path().filename();
    if (name.starts_with(prefix)) names.push_back(std::move(name));
  }
  return names;
}

std::string segment_path(const std::string& name) { return std::string(kSegmentFolder) + name; }

void share_segment(int fd, std::optional<gid_t> group, Access access) {
  if (group && fchown(fd, static_cast<uid_t>(-1), *group) != 0) {
    fail_errno("cannot give a file to group {} (is the daemon's user a member?)", *group);
  }
  const mode_t for_group = access == Access::kWrite ? 0060 : 0040;
  if (fchmod(fd, 0600 | (group ? for_group : 0)) != 0) fail_errno("cannot set a file's mode");
}

Mapping::Mapping() = default;
Mapping::Mapping(Mapping&&) noexcept = default;
Mapping& Mapping::operator=(Mapping&&) noexcept = default;
Mapping::~Mapping() = default;

Mapping::Mapping(int fd, Access access, uint64_t offset, size_t bytes) : size_(bytes), offset_(offset) {
  std::byte* address = bytes >= kHugePage ? reserve_aligned(bytes) : nullptr;
  try {
    region_ = std::make_unique<bip::mapped_region>(Mappable{fd}, mode_of(access), offset, bytes, address,
                                                   address != nullptr ? MAP_FIXED : 0);
  } catch (const bip::interprocess_exception& error) {
    if (address != nullptr) munmap(address, bytes);
    throw_system_error(error.get_native_error(), text("cannot map {} of shared memory", human_bytes(bytes)));
  }
  data_ = static_cast<std::byte*>(region_->get_address());
  // A core dump would read the holes of a sparse segment, and so allocate them.
  if (address != nullptr) madvise(address, bytes, MADV_DONTDUMP);
}

void Mapping::make_private(int fd) noexcept {
  const int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
  if (mmap(data_, size_, PROT_READ | PROT_WRITE, flags, fd, static_cast<off_t>(offset_)) == MAP_FAILED) {
    mprotect(data_, size_, PROT_READ);  // strict overcommit can refuse; a fault is better than a late write
  }
}

void Mapping::revoke() noexcept { mprotect(data_, size_, PROT_NONE); }

}  // namespace shmt
