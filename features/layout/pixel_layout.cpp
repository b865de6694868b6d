#include "features/layout/pixel_layout.hpp"

#include <algorithm>

#include "features/recipe/recipe.hpp"
#include "libshm/base/error.hpp"

namespace shmt {
namespace {

// The gate for shapes bounds the product of the dimensions, so that no size which follows from it overflows.
PixelLayout checked_pixels(std::span<const TensorSpec> handed, const Normalisation& normalisation) {
  const auto is_side = [](int64_t side) { return side >= 1 && side <= INT32_MAX; };
  if (handed.empty() || handed[0].dtype != SHMT_UINT8 || handed[0].nbytes() == 0)
    fail(SHMT_INVALID_ARGUMENT, "it has no pixels");
  const std::vector<int64_t>& shape = handed[0].shape;
  if (shape.size() != 4 || shape[3] != 3 || !std::ranges::all_of(shape, is_side))
    fail(SHMT_INVALID_ARGUMENT, "its pixels are not [frames, height, width, 3]");
  return {shape[0], {static_cast<int>(shape[1]), static_cast<int>(shape[2])}, normalisation};
}

void cut_into_patches(PixelLayout& layout, const PatchFormat& format) {
  format.check_fits(layout.size);
  if (!layout.is_still && layout.frames % format.frames != 0)
    fail(SHMT_INVALID_ARGUMENT, "its {} frames make no groups of {}", layout.frames, format.frames);
  const int64_t groups = layout.is_still ? layout.frames : layout.frames / format.frames;
  const int64_t square = int64_t{format.side} * format.side;
  layout.patches = format;
  layout.shape = {groups * layout.size.pixels() / square, 3 * square * format.frames};
  if (format.order == PatchOrder::kRowsOfSquares)
    layout.shape = {layout.shape[0], int64_t{3} * format.frames, format.side, format.side};
}

void arrange(PixelLayout& layout, const AreaPatches& family) {
  layout.is_still = true;
  cut_into_patches(layout, family.patches);
}

void arrange(PixelLayout& layout, const CoveringTiles& family) {
  const auto [height, width] = layout.size;
  layout.shape = {1, layout.frames, 3, height, width};
  if (family.has_mask) layout.mask = {"pixel_attention_mask", SHMT_INT64, {1, layout.frames, height, width}};
}

// Any other family.
void arrange(PixelLayout& layout, const auto&) {
  layout.shape = {layout.frames, 3, layout.size.height, layout.size.width};
}

}  // namespace

std::optional<PixelLayout> layout_of(const Recipe& recipe, std::span<const TensorSpec> handed) {
  if (const auto* image = std::get_if<ImageRecipe>(&recipe.details); image && image->normalisation) {
    PixelLayout layout = checked_pixels(handed, *image->normalisation);
    std::visit([&](const auto& family) { arrange(layout, family); }, image->family);
    return layout;
  }
  if (const auto* video = std::get_if<VideoRecipe>(&recipe.details); video && video->normalisation) {
    PixelLayout layout = checked_pixels(handed, *video->normalisation);
    if (video->whole_frames) {
      layout.shape = {1, layout.frames, 3, layout.size.height, layout.size.width};
    } else {
      cut_into_patches(layout, video->patches);
    }
    return layout;
  }
  return std::nullopt;
}

}  // namespace shmt
