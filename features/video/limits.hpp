// The limits that docs/video.md lists, beside ffmpeg::kMaxFramePixels, kMaxAspectRatio and kMaxSampledFrames.
#pragma once

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt::video {

inline constexpr int64_t kMaxSourceFrames = 1 << 24;  // float32, which places the samples, counts no further
// No codec reorders this many frames, so such a depth means that the timestamps jump backwards.
inline constexpr int kImpossibleReorderDepth = 16;
inline constexpr int kMaxHours = 48;
inline constexpr uint64_t kMaxOutputBytes = 16 * kGiB;

inline void check_duration(double seconds) {
  if (const double hours = seconds / 3600; hours > kMaxHours)
    fail(SHMT_BAD_MEDIA, "the video lasts {:.1f} hours; the limit is {} (split the file)", hours, kMaxHours);
}

}  // namespace shmt::video
