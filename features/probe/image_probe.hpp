#pragma once

#include <string>

#include "features/size.hpp"

namespace shmt::probe {

struct ImageAnswer {
  Size upright;
  std::string format;
  bool is_animation;    // it is a video too
  bool is_motion_jpeg;  // it is a video that only starts with an image
};

// From the file's header. Throws BadMedia if it is no image that can be read.
ImageAnswer describe_image(int fd);

}  // namespace shmt::probe
