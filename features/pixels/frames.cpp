#include "features/pixels/frames.hpp"

#include <cstring>

namespace shmt {

TensorSpec frame_tensor(int64_t frames, Size size, bool channels_last, const char* name) {
  if (channels_last) return {name, SHMT_UINT8, {frames, size.height, size.width, 3}};
  return {name, SHMT_UINT8, {frames, 3, size.height, size.width}};
}

void write_frame(RgbImage image, Size size, bool channels_last, std::byte* out) {
  const size_t width = size.width;
  for (int y = 0; y < size.height; ++y) {
    const uint8_t* in = image.from(y).data;
    if (channels_last) {
      std::memcpy(out + 3 * width * y, in, 3 * width);
      continue;
    }
    for (int channel = 0; channel < 3; ++channel) {
      std::byte* row = out + channel * size.pixels() + width * y;
      for (size_t x = 0; x < width; ++x) row[x] = std::byte{in[3 * x + channel]};
    }
  }
}

}  // namespace shmt
