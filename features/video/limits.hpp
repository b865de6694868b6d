// The limits that docs/video.md lists, beside ffmpeg::kMaxFramePixels, kMaxAspectRatio and kMaxSampledFrames.
#pragma once

#include "libshm/base/units.hpp"

namespace shmt::video {

inline constexpr int64_t kMaxSourceFrames = 1 << 24;  // float32, which places the samples, counts no further
// No codec reorders this many frames, so such a depth means that the timestamps jump backwards.
inline constexpr int kImpossibleReorderDepth = 16;
inline constexpr int kMaxHours = 48;
inline constexpr uint64_t kMaxOutputBytes = 16 * kGiB;

}  // namespace shmt::video
