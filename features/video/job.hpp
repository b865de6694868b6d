// What both ways of decoding start from, and what they report.
#pragma once

#include <string>
#include <vector>

#include "features/output.hpp"
#include "features/video/orientation.hpp"
#include "features/video/sampling.hpp"
#include "features/video/timeline.hpp"

namespace shmt::video {

struct Job {
  int fd;
  const VideoRecipe& recipe;
  const Timeline& timeline;
  Output& output;
};

struct Report {
  Sampling sampling;
  int64_t source_frames = 0;
  Orientation orientation;
  std::vector<std::string> warnings;
};

}  // namespace shmt::video
