#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "features/output.hpp"
#include "features/video/sampling/sampling.hpp"
#include "features/video/scan/orientation.hpp"

namespace shmt::video {

// The result's tensors, with a slot for each sampled frame. Headers lie about sizes, so it takes the video's
// first frame to lay them out. After that it does not change, and threads share it.
struct Canvas {
  // Throws if the result is over the limit, before it takes any memory.
  Canvas(const VideoRecipe& recipe, const Sampling& sampling, Size first, Orientation turn, Output& output);

  std::span<const std::pair<int64_t, int64_t>> slots_for(int64_t frame) const {
    return {std::lower_bound(slots.begin(), slots.end(), std::pair(frame, int64_t{0})),
            std::lower_bound(slots.begin(), slots.end(), std::pair(frame + 1, int64_t{0}))};
  }

  std::vector<std::pair<int64_t, int64_t>> slots;  // a frame and a slot of it, sorted
  bool channels_last;
  std::optional<Resampling> exact_filter;  // a processor's, or Pillow's
  Orientation orientation;
  Size upright;  // of the first frame, once turned
  Fitting fitting;
  Size size;
  std::byte* pixels = nullptr;
};

}  // namespace shmt::video
