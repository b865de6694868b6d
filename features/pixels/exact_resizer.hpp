#pragma once

#include <optional>

#include "features/pixels/exact_passes.hpp"
#include "features/pixels/orientation.hpp"

namespace shmt {

// Resizes as torchvision does uint8 on AVX2, or as Pillow does, bit for bit: along one axis, rounded, and
// then along the other.
class ExactResizer {
 public:
  // Only `window` of the result is computed. The sizes and the window are those after `turn`. The input comes
  // as it is before, and only the result is turned, which is usually the smaller one.
  ExactResizer(Size from, Size to, Resampling resampling, Window window, Orientation turn = {});
  ExactResizer(Size from, Size to, Resampling resampling) : ExactResizer(from, to, resampling, {0, 0, to}) {}
  ExactResizer(const ExactResizer&) = delete;
  ExactResizer& operator=(const ExactResizer&) = delete;

  // How many pixels go from the one pass to the other, at most.
  int64_t interim_pixels() const { return interim_pixels_; }

  // Begins a picture. Its result goes to `packed`, as [height, width, 3], if that is given.
  void start(std::byte* packed = nullptr);
  // Takes the rows of the input from `top` on, while they are still in the cache.
  void add_rows(RgbImage rows, int top, int count);
  // Call it after the last input row. The picture is empty if the result was packed.
  Picture finish();

  Picture resize(RgbImage image, std::byte* packed = nullptr) {
    start(packed);
    add_rows(image, 0, input_.height);
    return finish();
  }

 private:
  void put_rows(RgbImage rows, int count);

  // All of these are before the turn.
  Orientation turn_;
  Size input_;
  Size size_;
  int64_t interim_pixels_;
  Window needed_;  // of the input
  std::optional<WidthPass> width_pass_;
  std::optional<HeightPass> height_pass_;
  StripSink first_step_;

  std::byte* packed_ = nullptr;
  Picture result_;
  int rows_put_ = 0;
};

}  // namespace shmt
