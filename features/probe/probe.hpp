#pragma once

#include <string>

#include "features/media_file.hpp"
#include "features/output.hpp"
#include "features/recipe/probe_recipe.hpp"

namespace shmt {

// Describes the file, as docs/video.md says. There are no tensors.
std::string compute(MediaFile& file, const ProbeRecipe& recipe, Output& output);

}  // namespace shmt
