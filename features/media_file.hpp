#pragma once

#include <memory>

namespace shmt {

namespace video {
struct Timeline;
}

struct MediaFile {
  // A regular file. Its offset is shared with a client, so it is neither used nor moved.
  int fd;
  // A probe leaves its scan here, and a video request that finds one needs none of its own.
  std::shared_ptr<const video::Timeline> scan{};
};

}  // namespace shmt
