#include "features/pixels/tile_plan.hpp"

#include <algorithm>
#include <cmath>

#include "features/pixels/area_sizing.hpp"
#include "features/pixels/sizing.hpp"

namespace shmt {
namespace {

using Thumbnail = TilePlan::Thumbnail;

TilePlan plan_of(const AreaPatches& family, const ImageRecipe& recipe, Size source) {
  const SizeRule& rule = recipe.size;
  const PatchFormat& patches = family.patches;
  const AreaBounds bounds{rule.area,
                          int64_t{patches.block()} * rule.blocks,
                          static_cast<double>(rule.first),
                          static_cast<double>(rule.second),
                          patches.frames,
                          patches.frames};
  const TilePlan plan{rule.kind == SizeRule::Kind::kArea ? fit_area(source, bounds)
                                                         : Fitting{apply_size_rule(rule, source)}};
  if (recipe.normalisation) patches.check_fits(plan.tile);
  return plan;
}

TilePlan plan_of(const FixedResize& family, const ImageRecipe& recipe, Size source) {
  const Size size = apply_size_rule(recipe.size, source);
  return {centre_crop(size, family.crop.value_or(size), recipe.resampling.is_pillow())};
}

// The longer side is rounded up to whole tiles, and the other follows it and is rounded up too.
Size covering_size(Size size, double tile) {
  const auto whole_tiles = [&](double length) { return std::ceil(length / tile) * tile; };
  const double aspect = static_cast<double>(size.width) / size.height;
  const double longer = whole_tiles(std::max(size.height, size.width));
  return size.width >= size.height ? checked_size(whole_tiles(std::floor(longer / aspect)), longer)
                                   : checked_size(longer, whole_tiles(std::floor(longer * aspect)));
}

TilePlan plan_of(const CoveringTiles& family, const ImageRecipe& recipe, Size source) {
  const Size tile{family.side, family.side};
  SizeRule rule = recipe.size;
  const auto tiles = [&] {
    return covering_size(apply_size_rule(rule, source), family.side).pixels() / tile.pixels();
  };
  while (family.max_tiles > 0 && rule.first > family.side && tiles() > family.max_tiles)
    rule.first -= family.side;
  const Size first = apply_size_rule(rule, source);
  const Size covered = family.splits ? covering_size(first, family.side) : tile;
  return {{first}, covered, tile, covered == tile ? Thumbnail::kNone : Thumbnail::kOfTiled};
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

// The grid that enlarges the picture least; or if none holds it, the one that shrinks it least.
Size holding_grid(Size size, double side, int max_tiles) {
  Size best{1, 1};
  double best_scale = 0;
  for (int tiles = 1; tiles <= max_tiles; ++tiles) {
    for (int columns = 1; columns <= tiles; ++columns) {
      if (tiles % columns != 0) continue;
      const Size grid{tiles / columns, columns};
      const double scale = std::min(grid.width * side / size.width, grid.height * side / size.height);
      if (best_scale < 1 ? scale > best_scale : scale >= 1 && scale < best_scale) {
        best = grid;
        best_scale = scale;
      }
    }
  }
  return best;
}

TilePlan plan_of(const FittedTiles& family, const ImageRecipe& recipe, Size source) {
  const Size tile = apply_size_rule(recipe.size, source);
  const Size grid = family.by_scale ? holding_grid(source, tile.height, family.max_tiles)
                                    : fitted_grid(source, tile, family);
  const Size tiled = checked_size(static_cast<double>(grid.height) * tile.height,
                                  static_cast<double>(grid.width) * tile.width);
  return {{tiled}, tiled, tile, tiled == tile ? Thumbnail::kNone : Thumbnail::kOfSource};
}

}  // namespace

TilePlan plan_tiles(const ImageRecipe& recipe, Size source) {
  return std::visit([&](const auto& family) { return plan_of(family, recipe, source); }, recipe.family);
}

}  // namespace shmt
