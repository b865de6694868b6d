#include "daemon/registry/shm_reserve.hpp"

#include <unistd.h>

#include <algorithm>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"

namespace shmt {
namespace {

constexpr uint64_t kReserveBytes = 2 * kMiB;  // 512 tables of a page

}  // namespace

void ShmReserve::refill() noexcept {
  if (bytes_ == kReserveBytes) return;
  try {
    if (!file_) {
      // With no name, so that it goes with the daemon.
      const std::string name = instance_.names().prefix + ".reserve";
      remove_segment(name);
      file_ = create_segment(name);
      remove_segment(name);
    }
    commit_range(file_.get(), 0, kReserveBytes);
    bytes_ = kReserveBytes;
  } catch (const std::exception&) {
    // The next sweep tries again.
  }
}

void ShmReserve::commit(int fd, uint64_t bytes) {
  // Again and again, because whatever filled /dev/shm may be quicker to take what is given up.
  while (true) {
    try {
      return commit_range(fd, 0, bytes);
    } catch (const Error& error) {
      if (error.status() != SHMT_FULL || bytes_ == 0) throw;
      bytes_ -= std::min(bytes_, round_up(bytes, static_cast<uint64_t>(getpagesize())));
      if (ftruncate(file_.get(), static_cast<off_t>(bytes_)) != 0) throw;
    }
  }
}

}  // namespace shmt
