// What both ways of decoding start from, and what they report.
#pragma once

#include <string>
#include <vector>

#include "features/output.hpp"
#include "features/video/sampling/sampling.hpp"
#include "features/video/scan/orientation.hpp"
#include "features/video/scan/timeline.hpp"

namespace shmt::video {

struct Job {
  int fd;
  const VideoRecipe& recipe;
  const Timeline& timeline;
  Output& output;
};

// What a probe learns by decoding.
struct Survey {
  Size upright;                       // of the first frame, once turned
  std::optional<FrameClock> counted;  // unless the timeline's clock is right
  std::vector<std::string> warnings;
};

struct Report {
  Sampling sampling;
  std::optional<FrameClock> counted;  // unless the timeline's clock is right
  Orientation orientation;
  std::vector<std::string> warnings;
};

}  // namespace shmt::video
