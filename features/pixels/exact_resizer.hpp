#pragma once

#include <memory>

#include "features/pixels/exact_filter.hpp"
#include "features/pixels/picture.hpp"

namespace shmt {

// Resizes as torchvision does uint8 on AVX2, or as Pillow does, bit for bit: along the rows, rounded, and
// then along the columns. Where Pillow starts with the columns, a second resizer does the rows.
class ExactResizer {
 public:
  // Only `window` of the result is computed.
  ExactResizer(Size from, Size to, Resampling resampling, Window window);
  ExactResizer(Size from, Size to, Resampling resampling) : ExactResizer(from, to, resampling, {0, 0, to}) {}

  // How many pixels it keeps between the two passes.
  int64_t interim_pixels() const { return int64_t{from_.height} * size_.width; }

  // Takes the rows of the input from `top` on, while they are still in the cache.
  void add_rows(RgbImage rows, int top, int count);
  // Call it after the last input row. The resizer can then take another picture.
  Picture finish();

  Picture resize(RgbImage image) {
    add_rows(image, 0, from_.height);
    return finish();
  }

 private:
  Picture finish_columns();

  std::unique_ptr<ExactResizer> second_;
  Size from_;
  Size size_;
  ExactFilter horizontal_;
  ExactFilter vertical_;
  int first_row_;     // of those that the window needs
  Picture narrowed_;  // those rows, at the window's width
};

}  // namespace shmt
