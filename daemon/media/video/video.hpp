#pragma once

#include "daemon/media/output.hpp"
#include "daemon/recipe/video_recipe.hpp"

namespace shmt {

std::string compute_video(int fd, const VideoRecipe& recipe, Output& output);

}  // namespace shmt
