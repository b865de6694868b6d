#pragma once

#include <memory>
#include <optional>

#include "daemon/media/video/job.hpp"

namespace shmt::video {

// Decodes only what the sampled frames depend on, keyframe intervals side by side. Needs a trusted timeline,
// and gives nullopt if the stream turns out to betray it.
std::optional<Report> decode_skipping(const Job& job, std::unique_ptr<Source> source);

}  // namespace shmt::video
