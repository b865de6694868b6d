// Whatever a caller gives as media, as a descriptor for the daemon.
#pragma once

#include <shmtensor/shmtensor.h>

#include <string>
#include <string_view>

#include "libshm/base/unique_fd.hpp"
#include "libshm/process/wait.hpp"

namespace shmt {

// The BLAKE3 of what a MediaSource would hold, if it pays to ask for the result by that before any copy is
// made. Otherwise empty.
std::string digest_of(std::string_view kind, const shmt_media& media);

class MediaSource {
 public:
  // What has to be copied is first held against the limits for that kind of feature.
  MediaSource(std::string_view kind, const shmt_media& media, std::string_view recipe = "{}");
  int fd() const { return fd_; }

  // Such a mount serves only the user who made it, unless it has allow_other.
  bool is_on_fuse() const;
  // For a daemon that cannot use the file: makes fd() a copy of its bytes.
  void copy_to_memory(std::string_view kind, Wait& wait);

 private:
  UniqueFd owned_;
  int fd_;
};

}  // namespace shmt
