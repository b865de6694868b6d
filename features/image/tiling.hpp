// Each family's way from a file to pictures of one size.
#pragma once

#include <vector>

#include "features/image/decoder.hpp"
#include "features/pixels/tile_plan.hpp"

namespace shmt::image {

struct Tiles {
  Size size;                    // of each
  std::vector<RgbImage> views;  // row by row, and then any thumbnail
  std::vector<Picture> memory;
};

Tiles make_tiles(ImageFile& file, const ImageRecipe& recipe, const TilePlan& plan);

}  // namespace shmt::image
