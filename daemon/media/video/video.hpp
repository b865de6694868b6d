#pragma once

#include <string>

#include "daemon/media/output.hpp"
#include "daemon/recipe/video_recipe.hpp"

namespace shmt {

// Samples, resizes and lays out the frames of the file's main video stream; returns the metadata as JSON.
std::string compute_video(int fd, const VideoRecipe& recipe, Output& output);

}  // namespace shmt
