#pragma once

#include "features/output.hpp"
#include "features/recipe/audio_recipe.hpp"

namespace shmt {

// compute() for an audio recipe. docs/audio.md lists the tensors and the metadata.
std::string compute(int fd, const AudioRecipe& recipe, Output& output);

}  // namespace shmt
