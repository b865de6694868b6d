// Each family's way from a file to pictures of one size.
#pragma once

#include <vector>

#include "features/image/decoder.hpp"

namespace shmt::image {

struct Tiles {
  Size size;                    // of each
  std::vector<RgbImage> views;  // row by row, and then any thumbnail
  Size grid{1, 1};
  std::vector<Picture> memory;
};

Tiles make_tiles(ImageFile& file, const ImageRecipe& recipe);

}  // namespace shmt::image
