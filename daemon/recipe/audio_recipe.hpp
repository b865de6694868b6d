#pragma once

#include <string>

#include "daemon/recipe/options.hpp"

namespace shmt {

struct AudioRecipe {
  std::string preset;

  std::string canonical_text() const;
};

AudioRecipe parse_audio_recipe(Options& options);

}  // namespace shmt
