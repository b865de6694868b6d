#include "features/image/tiling.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "features/image/read_resized.hpp"
#include "features/pixels/exact_resizer.hpp"
#include "features/pixels/sizing.hpp"

namespace shmt::image {
namespace {

Picture read_one(ImageFile& file, const Resize& wanted) { return std::move(read_resized(file, {wanted})[0]); }

Picture resized(Picture picture, Size to, Resampling resampling) {
  if (picture.size() == to) return picture;
  ExactResizer resizer(picture.size(), to, resampling);
  check_interim_pixels(resizer.interim_pixels());
  return resizer.resize(picture.view());
}

// The first picture is cut into tiles. A second one, the thumbnail, becomes one more tile.
Tiles cut(std::vector<Picture> pictures, Size tile) {
  const Size whole = pictures[0].size();
  Tiles tiles{.size = tile, .grid = {whole.height / tile.height, whole.width / tile.width}};
  for (const Picture& picture : pictures) {
    for (int top = 0; top < picture.size().height; top += tile.height) {
      for (int left = 0; left < picture.size().width; left += tile.width)
        tiles.views.push_back(picture.view().from(top, left));
    }
  }
  tiles.memory = std::move(pictures);
  return tiles;
}

Tiles one_tile(Picture picture) {
  const Size size = picture.size();
  std::vector<Picture> pictures;
  pictures.push_back(std::move(picture));
  return cut(std::move(pictures), size);
}

Tiles tiles_of(const AreaPatches& family, ImageFile& file, const ImageRecipe& recipe) {
  const Size size = apply_size_rule(recipe.size, file.about().upright(), family.patches.block());
  if (recipe.normalisation) family.patches.check_fits(size);
  return one_tile(read_one(file, {size, recipe.resampling}));
}

// A crop that is larger than the picture has black around it.
Tiles tiles_of(const FixedResize& family, ImageFile& file, const ImageRecipe& recipe) {
  const Size size = apply_size_rule(recipe.size, file.about().upright());
  const Size crop = family.crop.value_or(size);
  const Size kept{std::min(size.height, crop.height), std::min(size.width, crop.width)};
  const Window window{(size.height - kept.height) / 2, (size.width - kept.width) / 2, kept};
  Picture picture = read_one(file, {size, recipe.resampling, window});
  if (kept == crop) return one_tile(std::move(picture));
  Picture padded(checked_size(crop.height, crop.width));
  std::memset(padded.row(0), 0, padded.stride() * crop.height);
  for (int y = 0; y < kept.height; ++y) {
    std::copy_n(
        picture.row(y), 3 * kept.width,
        padded.row((crop.height - kept.height) / 2 + y) + ptrdiff_t{3} * ((crop.width - kept.width) / 2));
  }
  return one_tile(std::move(padded));
}

// The longer side is rounded up to whole tiles, and the other follows it and is rounded up too.
Size covering_size(Size size, double tile) {
  const auto whole_tiles = [&](double length) { return std::ceil(length / tile) * tile; };
  const double aspect = static_cast<double>(size.width) / size.height;
  const double longer = whole_tiles(std::max(size.height, size.width));
  return size.width >= size.height ? checked_size(whole_tiles(std::floor(longer / aspect)), longer)
                                   : checked_size(longer, whole_tiles(std::floor(longer * aspect)));
}

Tiles tiles_of(const CoveringTiles& family, ImageFile& file, const ImageRecipe& recipe) {
  const Size tile{family.side, family.side};
  const Size first = apply_size_rule(recipe.size, file.about().upright());
  const Size covered = family.splits ? covering_size(first, family.side) : tile;
  std::vector<Picture> pictures;
  pictures.push_back(resized(read_one(file, {first, recipe.resampling}), covered, recipe.resampling));
  if (covered != tile)
    pictures.push_back(ExactResizer(covered, tile, recipe.resampling).resize(pictures[0].view()));
  return cut(std::move(pictures), tile);
}

// Of grids that fit equally well, a larger one wins if the picture has over half its area.
Size fitted_grid(Size size, Size tile, const FittedTiles& family) {
  const double aspect = static_cast<double>(size.width) / size.height;
  Size best{1, 1};
  double least_error = INFINITY;
  for (int tiles = family.min_tiles; tiles <= family.max_tiles; ++tiles) {
    for (int columns = 1; columns <= tiles; ++columns) {
      if (tiles % columns != 0) continue;
      const Size grid{tiles / columns, columns};
      const double error = std::abs(aspect - static_cast<double>(grid.width) / grid.height);
      if (error < least_error || (error == least_error && 2 * size.pixels() > tile.pixels() * tiles))
        best = grid;
      least_error = std::min(least_error, error);
    }
  }
  return best;
}

Tiles tiles_of(const FittedTiles& family, ImageFile& file, const ImageRecipe& recipe) {
  const Size tile = apply_size_rule(recipe.size, file.about().upright());
  const Size grid = fitted_grid(file.about().upright(), tile, family);
  std::vector wanted{Resize{checked_size(static_cast<double>(grid.height) * tile.height,
                                         static_cast<double>(grid.width) * tile.width),
                            recipe.resampling}};
  if (grid.pixels() > 1) wanted.push_back({tile, recipe.resampling});
  return cut(read_resized(file, wanted), tile);
}

}  // namespace

Tiles make_tiles(ImageFile& file, const ImageRecipe& recipe) {
  return std::visit([&](const auto& family) { return tiles_of(family, file, recipe); }, recipe.family);
}

}  // namespace shmt::image
