#pragma once

#include <cstddef>
#include <cstdint>

#include "features/pixels/levels.hpp"
#include "features/pixels/resizer.hpp"

namespace shmt {

// Normalises pixels and lays them out as the Qwen vision encoders take them:
// [group of frames, block row, block column, patch row, patch column] by [channel, frame, row, column].
class PatchLayout {
 public:
  PatchLayout(const PatchFormat& format, const Normalisation& normalisation, Size size)
      : format_(format), size_(size), levels_(normalised_levels(normalisation)) {}

  // The rows of one block of patches.
  int band_height() const { return format_.block(); }

  // Writes the band that starts at row `top` of the frame in `slot`.
  void write_band(Planes band, int64_t slot, int top, std::byte* tensor) const;
  // Writes a whole picture into `slots` slots of one group, from `slot` on.
  void write(RgbImage image, int64_t slot, int slots, std::byte* tensor) const;

 private:
  struct Band {
    const uint8_t* data;
    ptrdiff_t channel_step;
    ptrdiff_t row_step;
  };

  template <int kPixelStep>
  void lay_out(Band band, int64_t slot, int slots, int top, std::byte* tensor) const;

  PatchFormat format_;
  Size size_;
  Levels levels_;
};

}  // namespace shmt
