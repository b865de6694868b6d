#pragma once

#include <string>

#include "features/output.hpp"
#include "features/recipe/video_recipe.hpp"

namespace shmt {

// Samples, resizes and lays out the frames of the file's main video stream; returns the metadata as JSON.
std::string compute(int fd, const VideoRecipe& recipe, Output& output);

}  // namespace shmt
