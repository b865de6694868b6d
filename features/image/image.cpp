#include <algorithm>

#include "features/compute.hpp"
#include "features/image/metadata.hpp"
#include "features/image/tiling.hpp"
#include "features/pixels/patches.hpp"
#include "libshm/base/system.hpp"

namespace shmt {
namespace {

using image::Tiles;

void write_integers(std::initializer_list<int64_t> values, std::byte* out) {
  std::ranges::copy(values, reinterpret_cast<int64_t*>(out));
}

// Allocates pixel_values, with these dimensions before a tile's, and `more`. Returns the buffers.
std::vector<std::byte*> write_pixel_values(const Tiles& tiles, const Normalisation& normalisation,
                                           std::vector<int64_t> shape, std::vector<TensorSpec> more,
                                           Output& output) {
  shape.insert(shape.end(), {3, tiles.size.height, tiles.size.width});
  more.insert(more.begin(), {"pixel_values", normalisation.dtype, shape});
  std::vector<std::byte*> buffers = output.allocate(more);
  const Levels levels = normalised_levels(normalisation);
  std::byte* out = buffers[0];
  for (const RgbImage tile : tiles.views) out = write_planes(tile, tiles.size, levels, out);
  return buffers;
}

void write_tensors(const AreaPatches& family, const Tiles& tiles, const Normalisation& normalisation,
                   Output& output) {
  const PatchFormat& format = family.patches;
  const int64_t rows = tiles.size.height / format.side, columns = tiles.size.width / format.side;
  const std::vector<std::byte*> buffers =
      output.allocate({{"pixel_values",
                        normalisation.dtype,
                        {rows * columns, int64_t{3} * format.frames * format.side * format.side}},
                       {"image_grid_thw", SHMT_INT64, {1, 3}}});
  PatchLayout(format, normalisation, tiles.size).write(tiles.views[0], 0, format.frames, buffers[0]);
  write_integers({1, rows, columns}, buffers[1]);
}

void write_tensors(const FixedResize& family, const Tiles& tiles, const Normalisation& normalisation,
                   Output& output) {
  std::vector<TensorSpec> more;
  if (family.counts_crops) more.push_back({"num_crops", SHMT_INT64, {1}});
  const std::vector<std::byte*> buffers = write_pixel_values(tiles, normalisation, {1}, more, output);
  if (family.counts_crops) write_integers({0}, buffers[1]);
}

void write_tensors(const CoveringTiles& family, const Tiles& tiles, const Normalisation& normalisation,
                   Output& output) {
  const int64_t count = std::ssize(tiles.views);
  std::vector<TensorSpec> more;
  if (family.has_mask)
    more.push_back({"pixel_attention_mask", SHMT_INT64, {1, count, tiles.size.height, tiles.size.width}});
  const std::vector<std::byte*> buffers = write_pixel_values(tiles, normalisation, {1, count}, more, output);
  if (family.has_mask) std::fill_n(reinterpret_cast<int64_t*>(buffers[1]), count * tiles.size.pixels(), 1);
}

void write_tensors(const FittedTiles&, const Tiles& tiles, const Normalisation& normalisation,
                   Output& output) {
  const int64_t count = std::ssize(tiles.views);
  write_integers({count}, write_pixel_values(tiles, normalisation, {count},
                                             {{"num_patches", SHMT_INT64, {1}}}, output)[1]);
}

void write_frames(const Tiles& tiles, bool channels_last, Output& output) {
  std::byte* out = output.allocate({frame_tensor(std::ssize(tiles.views), tiles.size, channels_last)})[0];
  for (size_t i = 0; i < tiles.views.size(); ++i)
    write_frame(tiles.views[i], tiles.size, channels_last, out + i * 3 * tiles.size.pixels());
}

}  // namespace

std::string compute(const MediaFile& file, const ImageRecipe& recipe, Output& output) {
  image::ImageFile source(file.fd, 0, file_size(file.fd), recipe.background);
  const Tiles tiles = make_tiles(source, recipe);
  source.judge_loss(file.damaged);
  if (const auto& normalisation = recipe.normalisation) {
    std::visit([&](const auto& family) { write_tensors(family, tiles, *normalisation, output); },
               recipe.family);
  } else {
    write_frames(tiles, recipe.channels_last, output);
  }
  return image::metadata_of(source.about(), tiles.views.size() > 1 ? tiles.grid : Size{}, recipe.background);
}

}  // namespace shmt
