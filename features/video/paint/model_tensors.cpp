#include "features/video/paint/model_tensors.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "features/pixels/frames.hpp"

namespace shmt::video {
namespace {

// A small tensor that goes with the pixels.
struct Extra {
  TensorSpec spec;
  std::vector<std::byte> bytes;
};

template <typename T>
Extra extra_of(TensorSpec spec, const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return {std::move(spec), {bytes.begin(), bytes.end()}};
}

Extra number_of(const char* name, int64_t value) {
  return extra_of({name, SHMT_INT64, {1}}, std::vector{value});
}

std::vector<Extra> extras_of(const VideoRecipe& recipe, int64_t frames, double fps, Size size) {
  const PatchFormat& format = recipe.patches;
  const int64_t groups = frames / format.frames;
  const int64_t chunk = recipe.extras == VideoExtras::kChunks ? recipe.chunk_groups : groups;
  std::vector<int64_t> grid;
  for (int64_t first = 0; first < groups; first += chunk)
    grid.insert(grid.end(),
                {std::min(chunk, groups - first), size.height / format.side, size.width / format.side});
  const int64_t chunks = std::ssize(grid) / 3;
  std::vector extras{extra_of({"video_grid_thw", SHMT_INT64, {chunks, 3}}, grid)};
  if (recipe.extras == VideoExtras::kSecondsPerGrid) {
    extras.push_back(extra_of({"second_per_grid_ts", SHMT_FLOAT32, {1}},
                              std::vector{static_cast<float>(format.frames / fps)}));
  } else if (recipe.extras == VideoExtras::kChunks) {
    extras.push_back(number_of("num_chunks_per_video", chunks));
  } else if (recipe.extras != VideoExtras::kNone) {
    const int64_t tokens = groups * size.pixels() / format.block() / format.block();
    extras.push_back(number_of("video_merge_sizes", format.merged));
    extras.push_back(
        extra_of({"video_compression_mask", SHMT_BOOL, {tokens}}, std::vector<uint8_t>(tokens, 1)));
  }
  return extras;
}

// Whether a block's levels differ from those of the frame before by more than a twentieth, on average.
bool has_changed(const uint8_t* corner, const uint8_t* before, int block, int64_t stride) {
  int difference = 0;
  for (int64_t row = 0; row < block; ++row) {
    for (int64_t at = row * stride; at < row * stride + 3 * block; ++at)
      difference += std::abs(corner[at] - before[at]);
  }
  return 20 * difference > 3 * block * block;
}

}  // namespace

std::byte* allocate_model_tensors(const VideoRecipe& recipe, int64_t frames, double fps, Size size,
                                  Output& output) {
  const bool is_named_as_images = recipe.whole_frames && recipe.whole_frames->is_named_as_images;
  std::vector tensors{
      frame_tensor(frames, size, true, is_named_as_images ? "pixel_values" : "pixel_values_videos")};
  if (recipe.whole_frames) return output.allocate(tensors)[0];
  recipe.patches.check_fits(size);
  const std::vector<Extra> extras = extras_of(recipe, frames, fps, size);
  for (const Extra& extra : extras) tensors.push_back(extra.spec);
  const std::vector<std::byte*> buffers = output.allocate(tensors);
  for (size_t i = 0; i < extras.size(); ++i) std::ranges::copy(extras[i].bytes, buffers[1 + i]);
  return buffers[0];
}

void mask_unchanged_tokens(const PatchFormat& format, const TensorSpec& pixels,
                           std::span<std::byte* const> buffers) {
  const int block = format.block();
  const int64_t stride = 3 * pixels.shape[2], frame_bytes = pixels.shape[1] * stride;
  const int64_t columns = pixels.shape[2] / block, tokens = pixels.shape[1] / block * columns;
  for (int64_t frame = 1; frame < pixels.shape[0]; ++frame) {
    const auto* picture = reinterpret_cast<const uint8_t*>(buffers.front()) + frame * frame_bytes;
    const std::span is_kept(reinterpret_cast<bool*>(buffers.back()) + frame * tokens, tokens);
    for (int64_t token = 0; token < tokens; ++token) {
      const uint8_t* corner = picture + (token / columns * stride + token % columns * 3) * block;
      is_kept[token] = has_changed(corner, corner - frame_bytes, block, stride);
    }
    if (std::ranges::count(is_kept, true) == 0) is_kept[0] = true;  // each frame keeps one
  }
}

}  // namespace shmt::video
