#include "features/video/paint/canvas.hpp"

#include <algorithm>

#include "features/pixels/frames.hpp"
#include "features/video/limits.hpp"
#include "features/video/paint/model_tensors.hpp"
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

// Patches take frames in groups, which the last frame fills, as the models' processors do it.
std::vector<std::pair<int64_t, int64_t>> slots_of(const std::vector<int64_t>& frames, int multiple) {
  std::vector<std::pair<int64_t, int64_t>> slots(round_up(frames.size(), multiple));
  for (size_t slot = 0; slot < slots.size(); ++slot)
    slots[slot] = {frames[std::min(slot, frames.size() - 1)], slot};
  std::ranges::sort(slots);
  return slots;
}

}  // namespace

Canvas::Canvas(const VideoRecipe& recipe, const Sampling& sampling, Size first, Orientation turn,
               Output& output)
    : slots(slots_of(sampling.frames, recipe.normalisation ? recipe.frames_in_a_token() : 1)),
      channels_last(recipe.channels_last || recipe.normalisation),
      orientation(turn),
      upright(turn.apply(first)),
      fitting(fit_frames(recipe, upright, std::ssize(sampling.frames))),
      size(fitting.whole) {
  const int64_t frames = std::ssize(slots);
  check_output_size(frames, size, recipe.normalisation ? recipe.normalisation->dtype : SHMT_UINT8);
  if (recipe.rules != VideoRules::kQwenUtilities || recipe.resampling.is_pillow())
    exact_filter = recipe.resampling;
  if (recipe.normalisation) {
    pixels = allocate_model_tensors(recipe, frames, sampling.fps, size, output);
  } else {
    pixels = output.allocate({frame_tensor(frames, size, channels_last)})[0];
  }
}

}  // namespace shmt::video
