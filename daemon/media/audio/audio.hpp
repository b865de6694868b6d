#pragma once

#include "daemon/media/output.hpp"
#include "daemon/recipe/audio_recipe.hpp"

namespace shmt {

// compute() for an audio recipe. docs/audio.md lists the tensors and the metadata.
std::string compute_audio(int fd, const AudioRecipe& recipe, Output& output);

}  // namespace shmt
