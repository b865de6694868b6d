#pragma once

#include <string>

#include "features/output.hpp"
#include "features/recipe/recipe.hpp"

namespace shmt {

// Decodes the regular file `fd` into `output`, and returns the metadata as a JSON object. The descriptor's
// offset is shared with a client, so it is neither used nor moved. Throws BadMedia or InvalidArgument.
std::string compute(int fd, const Recipe& recipe, Output& output);

}  // namespace shmt
