#include "features/video/paint/canvas.hpp"

#include <algorithm>
#include <cstring>

#include "features/pixels/frames.hpp"
#include "features/video/limits.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::video {
namespace {

void check_output_size(int64_t frames, Size size, shmt_dtype dtype) {
  const uint64_t bytes = frames * 3 * size.pixels() * dtype_size(dtype);
  if (bytes > kMaxOutputBytes) {
    fail(SHMT_INVALID_ARGUMENT,
         "{} frames of {}x{} take {}; the limit is {} (ask for fewer frames or pixels)", frames, size.width,
         size.height, human_bytes(bytes), human_bytes(kMaxOutputBytes));
  }
}

// The patches are only handed over as frames: see features/layout.
std::byte* allocate_patches(const PatchFormat& format, int64_t frames, double fps, Size size,
                            Output& output) {
  const std::array<int64_t, 3> grid{frames / kFramesPerPatch, size.height / format.side,
                                    size.width / format.side};
  const auto seconds_per_pair = static_cast<float>(kFramesPerPatch / fps);
  const std::vector<std::byte*> buffers = output.allocate({
      frame_tensor(frames, size, true, "pixel_values_videos"),
      {"video_grid_thw", SHMT_INT64, {1, 3}},
      {"second_per_grid_ts", SHMT_FLOAT32, {1}},
  });
  std::memcpy(buffers[1], grid.data(), sizeof grid);
  std::memcpy(buffers[2], &seconds_per_pair, sizeof seconds_per_pair);
  return buffers[0];
}

// Patches take frames in pairs, so there an odd last one is used twice, as the models' processors do it.
std::vector<std::pair<int64_t, int64_t>> slots_of(const std::vector<int64_t>& frames, bool in_pairs) {
  std::vector<std::pair<int64_t, int64_t>> slots(in_pairs ? round_up(frames.size(), kFramesPerPatch)
                                                          : frames.size());
  for (size_t slot = 0; slot < slots.size(); ++slot)
    slots[slot] = {frames[std::min(slot, frames.size() - 1)], slot};
  std::ranges::sort(slots);
  return slots;
}

}  // namespace

Canvas::Canvas(const VideoRecipe& recipe, const Sampling& sampling, Size first, Orientation turn,
               Output& output)
    : slots(slots_of(sampling.frames, recipe.normalisation.has_value())),
      channels_last(recipe.channels_last || recipe.normalisation),
      orientation(turn),
      upright(turn.apply(first)),
      size(output_size(recipe, upright, std::ssize(sampling.frames))) {
  const int64_t frames = std::ssize(slots);
  check_output_size(frames, size, recipe.normalisation ? recipe.normalisation->dtype : SHMT_UINT8);
  if (recipe.rules != VideoRules::kQwenUtilities) exact_filter = recipe.resampling;
  if (recipe.normalisation) {
    recipe.patches.check_fits(size);
    pixels = allocate_patches(recipe.patches, frames, sampling.fps, size, output);
  } else {
    pixels = output.allocate({frame_tensor(frames, size, channels_last)})[0];
  }
}

}  // namespace shmt::video
