#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>

#include "features/pixels/resizer.hpp"
#include "features/recipe/video_recipe.hpp"

namespace shmt {

// Normalises pixels and lays them out as the Qwen vision encoders take them:
// [frame pair, block row, block column, patch row, patch column] by [channel, frame, row, column].
class PatchLayout {
 public:
  PatchLayout(const PatchFormat& format, Size size);

  // The rows of one block of patches.
  int band_height() const { return kPatchesPerBlockSide * side_; }

  // Writes the band that starts at row `top` of the frame in `slot`.
  void write_band(Planes band, int64_t slot, int top, std::byte* tensor) const;

 private:
  // Each channel's 256 levels, normalised and in the tensor's type.
  template <typename T>
  using Levels = std::array<std::array<T, 256>, 3>;

  int side_;
  Size size_;
  std::variant<Levels<float>, Levels<uint16_t>> levels_;
};

}  // namespace shmt
