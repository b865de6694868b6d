#include "features/recipe/file_system.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "libshm/base/error.hpp"
#include "libshm/base/unique_fd.hpp"

namespace shmt {

FileSystem file_system_of(int fd) {
  constexpr uint32_t kXfsMagic = 0x58465342;  // older headers lack it
  struct statfs about {};
  if (fstatfs(fd, &about) != 0) return FileSystem::kOther;
  switch (static_cast<uint32_t>(about.f_type)) {
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
    case HUGETLBFS_MAGIC:
      return FileSystem::kMemory;
    case EXT4_SUPER_MAGIC:
    case kXfsMagic:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
      return FileSystem::kLocal;
    case OVERLAYFS_SUPER_MAGIC:
      return FileSystem::kOverlay;
    default:
      return FileSystem::kOther;
  }
}

uint64_t unique_mount_id(int fd) {
  // STATX_MNT_ID_UNIQUE and the place of stx_mnt_id, which older headers lack.
  constexpr unsigned kUniqueId = 0x4000;
  constexpr size_t kIdOffset = 0x90;
  struct statx status {};
  if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_BASIC_STATS | kUniqueId, &status) != 0 ||
      (status.stx_mask & kUniqueId) == 0)
    return 0;
  uint64_t id = 0;
  std::memcpy(&id, reinterpret_cast<const char*>(&status) + kIdOffset, sizeof id);
  return id;
}

// The kernel grants a read lease only on a file that has no writer.
Writers writers_of(int fd) {
  // Opened anew, because a lease belongs to the open file, which a client shares.
  const UniqueFd own(open(text("/proc/self/fd/{}", fd).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  // A writer who comes just now causes a signal. SIGURG is ignored, whereas SIGIO would kill.
  if (!own || fcntl(own.get(), F_SETSIG, SIGURG) != 0) return Writers::kUnknown;
  if (fcntl(own.get(), F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN ? Writers::kSome : Writers::kUnknown;
  fcntl(own.get(), F_SETLEASE, F_UNLCK);
  return Writers::kNone;
}

bool write_back(int fd, FileSystem system) {
  // Only this reaches the file under an overlay. Elsewhere it would also wait for the disk's own cache.
  if (system == FileSystem::kOverlay) return fdatasync(fd) == 0;
  return sync_file_range(
             fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER) == 0;
}

}  // namespace shmt
