// Quarter turns and mirrors, as a display matrix asks for them.
#pragma once

#include "features/ffmpeg/handles.hpp"
#include "features/pixels/orientation.hpp"

namespace shmt::video {

// `matrix` may be null.
Orientation orientation_of(const int32_t* matrix);

// The frame's own, if it has one.
Orientation orientation_of(const AVFrame& frame, Orientation container);

inline Size size_of(const AVFrame& frame) { return {frame.height, frame.width}; }

}  // namespace shmt::video
