// The frames and the size that transformers' video processors choose.
#pragma once

#include "features/video/sampling/sampling.hpp"

namespace shmt::video {

// As sample_frames() and output_size(), for a recipe with a processor's rules.
Sampling sample_as_processor(const VideoRecipe& recipe, const FrameClock& clock, FrameClock::Range range);
Size size_as_processor(const VideoRecipe& recipe, Size source, int64_t frames);

}  // namespace shmt::video
