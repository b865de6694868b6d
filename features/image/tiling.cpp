#include "features/image/tiling.hpp"

#include "features/image/read_resized.hpp"
#include "features/pixels/exact_resizer.hpp"
#include "features/pixels/sizing.hpp"

namespace shmt::image {
namespace {

Picture resized(Picture picture, Size to, Resampling resampling) {
  if (picture.size() == to) return picture;
  ExactResizer resizer(picture.size(), to, resampling);
  check_interim_pixels(resizer.interim_pixels());
  return resizer.resize(picture.view());
}

// The first picture is cut into tiles. A second one, the thumbnail, becomes one more tile.
Tiles cut(std::vector<Picture> pictures, Size tile) {
  Tiles tiles{.size = tile};
  for (const Picture& picture : pictures) {
    for (int top = 0; top < picture.size().height; top += tile.height) {
      for (int left = 0; left < picture.size().width; left += tile.width)
        tiles.views.push_back(picture.view().from(top, left));
    }
  }
  tiles.memory = std::move(pictures);
  return tiles;
}

}  // namespace

Tiles make_tiles(ImageFile& file, const ImageRecipe& recipe, const TilePlan& plan) {
  std::vector wanted{Resize{plan.first.resized, recipe.resampling, plan.first.kept}};
  if (plan.thumbnail == TilePlan::Thumbnail::kOfSource) wanted.push_back({plan.tile, recipe.resampling});
  std::vector<Picture> pictures = read_resized(file, wanted);
  pictures[0] = resized(with_black(std::move(pictures[0]), plan.first), plan.tiled, recipe.resampling);
  if (plan.thumbnail == TilePlan::Thumbnail::kOfTiled)
    pictures.push_back(ExactResizer(plan.tiled, plan.tile, recipe.resampling).resize(pictures[0].view()));
  return cut(std::move(pictures), plan.tile);
}

}  // namespace shmt::image
