#pragma once

#include <optional>
#include <string>

#include "features/video/scan/source.hpp"

namespace shmt::video {

// Some demuxers pass over a loss without a word, and it shows only against the header. `last_frame` is the
// time of the last frame that was found, in seconds.
std::optional<std::string> describe_missing_frames(Source& source, int64_t packets, double last_frame,
                                                   double rate);

}  // namespace shmt::video
