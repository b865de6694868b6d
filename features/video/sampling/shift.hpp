#pragma once

#include "features/video/sampling/sampling.hpp"
#include "features/video/scan/timeline.hpp"

namespace shmt::video {

// Moves each frame by at most `max_seconds`, to where it is cheapest to decode. The frames keep their order,
// stay distinct, and stay in the sampling's range. Needs a trusted timeline.
void shift_to_cheaper_frames(Sampling& sampling, const Timeline& timeline, double max_seconds);

}  // namespace shmt::video
