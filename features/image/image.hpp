#pragma once

#include <string>

#include "features/media_file.hpp"
#include "features/output.hpp"
#include "features/recipe/image_recipe.hpp"

namespace shmt {

// compute() for an image recipe. docs/image.md lists the tensors and the metadata.
std::string compute(const MediaFile& file, const ImageRecipe& recipe, Output& output);

}  // namespace shmt
