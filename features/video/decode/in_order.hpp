#pragma once

#include "features/video/decode/job.hpp"

namespace shmt::video {

// Decodes every packet from front to back, and numbers the frames as they come out. This defines the result,
// and works for any stream. Throws BadMedia if no frame decodes.
Report decode_in_order(const Job& job);

// The same pass, with nothing painted.
Survey survey_in_order(int fd, const Timeline& timeline);

}  // namespace shmt::video
