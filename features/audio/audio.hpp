#pragma once

#include "features/media_file.hpp"
#include "features/output.hpp"
#include "features/recipe/audio_recipe.hpp"

namespace shmt {

// compute() for an audio recipe. docs/audio.md lists the tensors and the metadata.
std::string compute(const MediaFile& file, const AudioRecipe& recipe, Output& output);

}  // namespace shmt
