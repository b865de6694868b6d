// The preset "resized": an image's pixels at several sizes, for processors that do the rest themselves.
#pragma once

#include <string>
#include <vector>

#include "features/recipe/image_recipe.hpp"

namespace shmt {

struct ResizedRecipe {
  static constexpr size_t kMaxSizes = 256;
  static constexpr int64_t kMaxTotalPixels = 420'000'000;

  struct Step {
    Size size;
    Resampling resampling;
    std::optional<Window> crop;  // of the input, before the resize
    std::optional<int> input;    // an earlier step, else the image
  };

  std::vector<Step> steps;
  Background background = Background::kWhite;
  bool is_upright = true;  // else the orientation is not applied

  std::string canonical_text() const;
};

ResizedRecipe parse_resized_recipe(Options& options);

}  // namespace shmt
