#pragma once

#include "daemon/media/output.hpp"
#include "daemon/recipe/audio_recipe.hpp"

namespace shmt {

std::string compute_audio(int fd, const AudioRecipe& recipe, Output& output);

}  // namespace shmt
