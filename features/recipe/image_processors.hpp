#pragma once

#include "features/recipe/image_recipe.hpp"

namespace shmt {

// What the image processor with these settings does. Options with the names of its settings replace them.
ImageRecipe read_image_processor(std::string_view settings, Options& options);

}  // namespace shmt
