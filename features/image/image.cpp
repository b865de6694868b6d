#include <algorithm>

#include "features/compute.hpp"
#include "features/image/metadata.hpp"
#include "features/image/read_resized.hpp"
#include "features/image/tiling.hpp"
#include "features/pixels/frames.hpp"
#include "features/pixels/tile_plan.hpp"
#include "libshm/base/system.hpp"

namespace shmt {
namespace {

// A small int64 tensor that goes with the pixels.
struct Numbers {
  const char* name;
  std::vector<int64_t> shape;
  std::vector<int64_t> values;
};

std::vector<Numbers> numbers_of(const AreaPatches& family, int64_t /*tiles*/, Size size) {
  const int side = family.patches.side;
  std::vector<Numbers> numbers{{"image_grid_thw", {1, 3}, {1, size.height / side, size.width / side}}};
  if (family.gives_merge_size) numbers.push_back({"image_merge_sizes", {1}, {family.patches.merged}});
  return numbers;
}

std::vector<Numbers> numbers_of(const FixedResize& family, int64_t /*tiles*/, Size) {
  if (!family.counts_crops) return {};
  return {{"num_crops", {1}, {0}}};
}

std::vector<Numbers> numbers_of(const CoveringTiles&, int64_t /*tiles*/, Size) { return {}; }

std::vector<Numbers> numbers_of(const FittedTiles&, int64_t tiles, Size) {
  return {{"num_patches", {1}, {tiles}}};
}

// Returns where the pixels go. For a model's tensors they are only handed over: see features/layout.
std::byte* allocate_tiles(const ImageRecipe& recipe, int64_t tiles, Size size, Output& output) {
  if (!recipe.normalisation) return output.allocate({frame_tensor(tiles, size, recipe.channels_last)})[0];
  const std::vector<Numbers> more =
      std::visit([&](const auto& family) { return numbers_of(family, tiles, size); }, recipe.family);
  std::vector tensors{frame_tensor(tiles, size, true, "pixel_values")};
  for (const Numbers& numbers : more) tensors.push_back({numbers.name, SHMT_INT64, numbers.shape});
  const std::vector<std::byte*> buffers = output.allocate(tensors);
  for (size_t i = 0; i < more.size(); ++i)
    std::ranges::copy(more[i].values, reinterpret_cast<int64_t*>(buffers[1 + i]));
  return buffers[0];
}

void write_tiles(image::ImageFile& source, const ImageRecipe& recipe, const TilePlan& plan, Output& output) {
  const bool is_interleaved = recipe.normalisation || recipe.channels_last;
  // What one resize gives goes straight into its tensor.
  if (is_interleaved && plan.tiles() == 1 && !plan.first.has_black() && plan.tile == plan.first.whole) {
    std::byte* out = allocate_tiles(recipe, 1, plan.tile, output);
    read_resized(source, {{plan.first.resized, recipe.resampling, plan.first.kept, {}, out}});
    return;
  }
  const image::Tiles tiles = make_tiles(source, recipe, plan);
  std::byte* out = allocate_tiles(recipe, std::ssize(tiles.views), tiles.size, output);
  for (size_t i = 0; i < tiles.views.size(); ++i)
    write_frame(tiles.views[i], tiles.size, is_interleaved, out + i * 3 * tiles.size.pixels());
}

}  // namespace

std::string compute(const MediaFile& file, const ImageRecipe& recipe, Output& output) {
  image::ImageFile source(file.fd, 0, file_size(file.fd), recipe.background);
  source.decoder().cores = output.cores();
  const TilePlan plan = plan_tiles(recipe, source.about().upright());
  write_tiles(source, recipe, plan, output);
  source.judge_loss(file.damaged);
  return image::metadata_of(source.about(), plan.tiles() > 1 ? plan.grid() : Size{}, recipe.background);
}

}  // namespace shmt
