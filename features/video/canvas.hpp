#pragma once

#include <optional>

#include <utility>
#include <vector>
#include "features/pixels/patches.hpp"
#include "features/video/job.hpp"

namespace shmt::video {

// The result's tensors, with a slot for each sampled frame. Headers lie about sizes, so it takes the video's
// first frame to lay them out. After that it does not change, and threads share it.
struct Canvas {
  // Throws if the result is over the limit, before it takes any memory.
  Canvas(const Job& job, const Sampling& sampling, const AVFrame& first_frame);

  std::vector<std::pair<int64_t, int64_t>> slots;  // a frame and a slot of it, sorted
  bool channels_last;
  Orientation orientation;
  Size upright;  // of the first frame, once turned
  Size size;
  std::optional<PatchLayout> patches;
  std::byte* pixels = nullptr;
};

}  // namespace shmt::video
