#pragma once

#include <memory>
#include <optional>

#include "features/video/decode/job.hpp"

namespace shmt::video {

// Decodes only what the sampled frames depend on, keyframe intervals side by side. Gives nullopt if the
// timeline is not trusted, or if the stream turns out to contradict it.
std::optional<Report> decode_skipping(const Job& job, std::unique_ptr<Source> source);

// Decodes one frame, and gives nullopt as above. In both, `source` may be null.
std::optional<Survey> survey_first_frame(int fd, const Timeline& timeline, std::unique_ptr<Source> source);

}  // namespace shmt::video
