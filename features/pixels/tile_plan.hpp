// What a recipe makes of an image of a given size.
#pragma once

#include "features/pixels/fitting.hpp"
#include "features/recipe/image_recipe.hpp"

namespace shmt {

struct TilePlan {
  // What one more tile, which shows the whole image, is resized from.
  enum class Thumbnail : uint8_t { kNone, kOfSource, kOfTiled };

  Fitting first;
  Size tiled = first.whole;  // a second resize gives this, if it differs
  Size tile = tiled;
  Thumbnail thumbnail = Thumbnail::kNone;

  Size grid() const { return {tiled.height / tile.height, tiled.width / tile.width}; }
  int64_t tiles() const { return grid().pixels() + (thumbnail == Thumbnail::kNone ? 0 : 1); }
};

// Throws BadMedia for a size that the recipe cannot take.
TilePlan plan_tiles(const ImageRecipe& recipe, Size source);

}  // namespace shmt
