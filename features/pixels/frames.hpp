// Resized pictures as uint8 tensors.
#pragma once

#include <cstddef>
#include <cstdint>

#include "features/pixels/picture.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {

// The tensor of output="frames", and one frame of it. With `channels_last` and another name, it is also what
// features/layout makes a model's tensor of.
TensorSpec frame_tensor(int64_t frames, Size size, bool channels_last, const char* name = "frame_tensor");
void write_frame(RgbImage image, Size size, bool channels_last, std::byte* out);

}  // namespace shmt
