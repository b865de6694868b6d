// Whatever a caller gives as media, as a descriptor for the daemon.
#pragma once

#include <shmtensor/shmtensor.h>

#include <string_view>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

class MediaSource {
 public:
  // What has to be copied is first held against the limits for that kind of feature.
  MediaSource(std::string_view kind, const shmt_media& media);
  int fd() const { return fd_; }

 private:
  UniqueFd owned_;
  int fd_;
};

}  // namespace shmt
