#pragma once

#include <optional>
#include <string>

#include "daemon/media/video/source.hpp"

namespace shmt::video {

// In some containers, a cut that falls between two of the video's packets shows only against the length in
// the header. `last_frame` is the time of the last frame that was found, in seconds.
std::optional<std::string> describe_missing_end(Source& source, double last_frame, double rate);

}  // namespace shmt::video
