// The limits on media that a client checks before it copies, the daemon before it hashes, and a worker before
// it decodes. Each check throws BadMedia.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {

inline constexpr int64_t kMaxImagePixels = 210'000'000;  // over a phone's 200 megapixels
inline constexpr int kMaxImageSide = 1 << 20;
inline constexpr uint64_t kMaxImageFileBytes = 2 * kGiB;
inline constexpr int kMinSampleRate = 1000;
inline constexpr int kMaxSampleRate = 768000;

inline constexpr std::string_view kSourceChanged =
    "the file changed while it was being read (ask again once it is left alone)";

inline void check_image_size(int64_t height, int64_t width) {
  if (std::max(height, width) > kMaxImageSide || height * width > kMaxImagePixels) {
    fail(SHMT_BAD_MEDIA, "the image is {}x{}; the limits are {} pixels, and {} on a side (scale it down)",
         width, height, kMaxImagePixels, kMaxImageSide);
  }
}

// Audio and video files may have any size.
inline void check_file_size(std::string_view kind, uint64_t bytes) {
  if (kind == "image" && bytes > kMaxImageFileBytes) {
    fail(SHMT_BAD_MEDIA, "the image file has {}; the limit is {}", human_bytes(bytes),
         human_bytes(kMaxImageFileBytes));
  }
}

inline void check_sample_rate(int64_t rate) {
  if (rate < kMinSampleRate || rate > kMaxSampleRate) {
    fail(SHMT_BAD_MEDIA, "the sample rate is {} Hz; from {} to {} Hz are supported", rate, kMinSampleRate,
         kMaxSampleRate);
  }
}

}  // namespace shmt
