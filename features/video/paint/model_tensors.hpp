// The tensors that a model's video processor gives. Its pixels are only handed over: see features/layout.
#pragma once

#include <span>

#include "features/output.hpp"
#include "features/recipe/video_recipe.hpp"

namespace shmt::video {

// Fills all but the pixels, and returns where those go.
std::byte* allocate_model_tensors(const VideoRecipe& recipe, int64_t frames, double fps, Size size,
                                  Output& output);

// For VideoExtras::kMaskOfChanges, once the frames are painted into the tensors that were allocated so.
void mask_unchanged_tokens(const PatchFormat& format, const TensorSpec& pixels,
                           std::span<std::byte* const> buffers);

}  // namespace shmt::video
