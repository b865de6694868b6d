// Quarter turns and mirrors, as a display matrix asks for them.
#pragma once

#include "features/ffmpeg/handles.hpp"
#include "features/pixels/size.hpp"

namespace shmt::video {

// Applied in this order.
struct Orientation {
  bool transpose = false;
  bool mirror_columns = false;
  bool mirror_rows = false;
  bool rounded = false;  // the matrix asks for an angle between two quarter turns

  bool is_upright() const { return !transpose && !mirror_columns && !mirror_rows; }
  Size apply(Size size) const { return transpose ? Size{size.width, size.height} : size; }
};

// `matrix` may be null.
Orientation orientation_of(const int32_t* matrix);

// The frame's own, if it has one.
Orientation orientation_of(const AVFrame& frame, Orientation container);

// Whether reorient() can turn this pixel format.
bool can_reorient(AVPixelFormat format, Orientation orientation);

// `to` has the format of `from`, and the turned size.
void reorient(const AVFrame& from, AVFrame& to, Orientation orientation);

}  // namespace shmt::video
