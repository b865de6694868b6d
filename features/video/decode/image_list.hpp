// A list of images as a video.
#pragma once

#include "features/video/decode/job.hpp"

namespace shmt::video {

bool is_image_list(int fd);

// The images are taken to follow each other at the recipe's rate, so all are used unless it limits their
// number. The report has their clock.
Report paint_image_list(int fd, const VideoRecipe& recipe, Output& output);

}  // namespace shmt::video
