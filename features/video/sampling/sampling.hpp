// The arithmetic that picks frames and their size. It follows the reference libraries to the last rounding.
#pragma once

#include <cstdint>
#include <vector>

#include "features/pixels/fitting.hpp"
#include "features/recipe/video_recipe.hpp"
#include "features/size.hpp"
#include "features/video/scan/frame_clock.hpp"

namespace shmt::video {

struct Sampling {
  std::vector<int64_t> frames;  // the recipe's indices, or ascending
  int64_t first = 0;            // the inclusive range that they were chosen from
  int64_t last = 0;
  double fps = 0;
  bool capped = false;  // by max_frames
};

// Throws InvalidArgument if the recipe asks for frames that the video does not have.
Sampling sample_frames(const VideoRecipe& recipe, const FrameClock& clock);

// Throws BadMedia for an aspect ratio over the limit.
Fitting fit_frames(const VideoRecipe& recipe, Size source, int64_t frames);

// As sample_frames() and fit_frames(), for a recipe with a processor's rules.
Sampling sample_as_processor(const VideoRecipe& recipe, const FrameClock& clock, FrameClock::Range range);
Fitting fit_as_processor(const VideoRecipe& recipe, Size source, int64_t frames);

// A range of a video, as a processor sees it.
struct Stretch {
  int64_t frames;
  double rate;
  double seconds;
};
// Numbered from the stretch's start. It may be empty.
Sampling sample_as_glm(const VideoRecipe& recipe, const Stretch& stretch);

}  // namespace shmt::video
