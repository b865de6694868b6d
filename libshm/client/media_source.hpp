// Whatever a caller gives as media, as a descriptor for the daemon.
#pragma once

#include <shmtensor/shmtensor.h>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

class MediaSource {
 public:
  explicit MediaSource(const shmt_media& media);
  int fd() const { return fd_; }

 private:
  UniqueFd owned_;
  int fd_;
};

}  // namespace shmt
