#pragma once

#include <string>

#include "features/media_file.hpp"
#include "features/output.hpp"
#include "features/recipe/video_recipe.hpp"

namespace shmt {

// Samples, resizes and lays out the frames of one of the file's video streams; returns the metadata as JSON.
std::string compute(const MediaFile& file, const VideoRecipe& recipe, Output& output);

}  // namespace shmt
