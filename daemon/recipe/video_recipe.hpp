#pragma once

#include <string>

#include "daemon/recipe/options.hpp"

namespace shmt {

struct VideoRecipe {
  std::string preset;

  std::string canonical_text() const;
};

VideoRecipe parse_video_recipe(Options& options);

}  // namespace shmt
