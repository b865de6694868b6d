#pragma once

#include <string>

#include "features/media_file.hpp"
#include "features/output.hpp"
#include "features/recipe/recipe.hpp"

namespace shmt {

// Decodes the file into `output`, and returns the metadata as a JSON object. Throws BadMedia or
// InvalidArgument.
std::string compute(MediaFile& file, const Recipe& recipe, Output& output);

}  // namespace shmt
