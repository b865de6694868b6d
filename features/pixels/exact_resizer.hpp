#pragma once

#include "features/pixels/exact_filter.hpp"
#include "features/pixels/picture.hpp"

namespace shmt {

// A part of a picture.
struct Window {
  int top = 0;
  int left = 0;
  Size size;
};

// Resizes as torchvision does uint8 on AVX2, bit for bit: along the rows, rounded, and then along the
// columns.
class ExactResizer {
 public:
  // Only `window` of the result is computed.
  ExactResizer(Size from, Size to, Filter filter, Window window);
  ExactResizer(Size from, Size to, Filter filter) : ExactResizer(from, to, filter, {0, 0, to}) {}

  // Takes the rows of the input from `top` on, while they are still in the cache.
  void add_rows(RgbImage rows, int top, int count);
  // Call it after the last input row. The resizer can then take another picture.
  Picture finish();

  Picture resize(RgbImage image) {
    add_rows(image, 0, from_.height);
    return finish();
  }

 private:
  Size from_;
  Size size_;
  ExactFilter horizontal_;
  ExactFilter vertical_;
  int first_row_;     // of those that the window needs
  Picture narrowed_;  // those rows, at the window's width
};

}  // namespace shmt
