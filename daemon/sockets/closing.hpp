#pragma once

#include <memory>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>
#include <algorithm>
#include "daemon/loop/executor.hpp"
#include "libshm/base/unique_fd.hpp"
#include "libshm/base/units.hpp"

namespace shmt {

// Closing can block on FUSE or NFS, and takes a while for a large file in memory.
inline bool closes_at_once(const UniqueFd& fd) {
  struct stat status {};
  const bool is_in_memory = fcntl(fd.get(), F_GET_SEALS) >= 0;
  return is_in_memory && fstat(fd.get(), &status) == 0 && static_cast<uint64_t>(status.st_size) <= 16 * kMiB;
}

// The first of the descriptors. When its last holder lets go they are all closed, by `closing` if need be.
inline std::shared_ptr<const UniqueFd> closed_off_loop(Executor& closing, std::vector<UniqueFd> fds) {
  if (fds.empty()) return nullptr;
  auto owned = std::make_shared<std::vector<UniqueFd>>(std::move(fds));
  return {owned->data(), [&closing, owned](const UniqueFd*) {
            if (std::ranges::all_of(*owned, closes_at_once)) return owned->clear();
            closing.post([owned] { owned->clear(); }, nullptr);
          }};
}

}  // namespace shmt
