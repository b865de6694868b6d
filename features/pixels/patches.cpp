#include "features/pixels/patches.hpp"

#include <algorithm>

namespace shmt {
namespace {

template <int kPixelStep, typename T>
void write_square(const uint8_t* in, ptrdiff_t stride, int side, const std::array<T, 256>& levels, T* out) {
  for (int row = 0; row < side; ++row, in += stride, out += side) {
#pragma GCC unroll 16
    for (int column = 0; column < side; ++column) out[column] = levels[in[column * kPixelStep]];
  }
}

}  // namespace

template <int kPixelStep>
void PatchLayout::lay_out(Band band, int64_t slot, int slots, int top, std::byte* tensor) const {
  const int side = format_.side, merged = format_.merged, frames = format_.frames;
  const int64_t square = int64_t{side} * side;
  const int64_t pixels_before = slot / frames * size_.pixels() + int64_t{top} * size_.width;
  const int64_t start = pixels_before * 3 * frames + slot % frames * square;

  const auto write_all = [&]<typename T>(const LevelTable<T>& levels) {
    T* out = reinterpret_cast<T*>(tensor) + start;
    for (int left = 0; left < size_.width; left += band_height()) {
      for (int patch = 0; patch < merged * merged; ++patch) {
        const uint8_t* corner =
            band.data + patch / merged * side * band.row_step + (left + patch % merged * side) * kPixelStep;
        for (int channel = 0; channel < 3; ++channel, out += frames * square) {
          write_square<kPixelStep>(corner + channel * band.channel_step, band.row_step, side, levels[channel],
                                   out);
          for (int copy = 1; copy < slots; ++copy) std::copy_n(out, square, out + copy * square);
        }
      }
    }
  };
  std::visit(write_all, levels_);
}

void PatchLayout::write_band(Planes band, int64_t slot, int top, std::byte* tensor) const {
  lay_out<1>({band.data, band.plane_stride, size_.width}, slot, 1, top, tensor);
}

void PatchLayout::write(RgbImage image, int64_t slot, int slots, std::byte* tensor) const {
  for (int top = 0; top < size_.height; top += band_height())
    lay_out<3>({image.from(top).data, 1, image.stride}, slot, slots, top, tensor);
}

}  // namespace shmt
