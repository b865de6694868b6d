// Quarter turns and mirrors.
#pragma once

#include <cstddef>
#include <cstdint>

#include "features/size.hpp"

namespace shmt {

// Applied in this order.
struct Orientation {
  bool transpose = false;
  bool mirror_columns = false;
  bool mirror_rows = false;
  bool rounded = false;  // the matrix asks for an angle between two quarter turns

  bool is_upright() const { return !transpose && !mirror_columns && !mirror_rows; }
  Size apply(Size size) const { return transpose ? Size{size.width, size.height} : size; }
};

// For pixels of 1 to 3 bytes. `size` is that of `to`, which is the turned one.
void reorient_plane(const uint8_t* from, ptrdiff_t from_stride, uint8_t* to, ptrdiff_t to_stride, Size size,
                    int pixel_bytes, Orientation orientation);

}  // namespace shmt
