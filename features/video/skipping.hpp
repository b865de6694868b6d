#pragma once

#include <memory>
#include <optional>

#include "features/video/job.hpp"

namespace shmt::video {

// Decodes only what the sampled frames depend on, keyframe intervals side by side. Gives nullopt if the
// timeline is not trusted, or if the stream turns out to betray it.
std::optional<Report> decode_skipping(const Job& job, std::unique_ptr<Source> source);

}  // namespace shmt::video
