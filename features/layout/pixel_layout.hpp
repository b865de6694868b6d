// A worker hands over resized pixels as its first tensor, uint8 [frames, height, width, 3]. This is what a
// recipe makes of them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "features/recipe/normalisation.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {

struct Recipe;

struct PixelLayout {
  int64_t frames = 0;
  Size size;
  Normalisation normalisation;
  // With these, each group of frames has its patches in their PatchOrder. Without, [frame, channel, row,
  // column].
  std::optional<PatchFormat> patches;
  bool is_still = false;           // each frame is a group of its own, which it fills
  std::vector<int64_t> shape;      // of the tensor that has those elements
  std::optional<TensorSpec> mask;  // int64 ones, which follow the tensors that were handed over
};

// Nothing if the recipe's tensors are handed over as they are. Throws InvalidArgument for tensors that the
// recipe cannot have given.
std::optional<PixelLayout> layout_of(const Recipe& recipe, std::span<const TensorSpec> handed);

}  // namespace shmt
