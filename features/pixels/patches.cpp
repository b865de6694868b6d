#include "features/pixels/patches.hpp"

#include "features/narrow.hpp"

namespace shmt {
namespace {

// In float32 and in the order of transformers, which scales the mean and the deviation, not the pixel.
template <typename Convert>
auto normalised_levels(const PatchFormat& format, Convert convert) {
  std::array<std::array<decltype(convert(0.0F)), 256>, 3> levels{};
  for (size_t channel = 0; channel < 3; ++channel) {
    const float mean = format.mean[channel] * 255;
    const float deviation = format.deviation[channel] * 255;
    for (int level = 0; level < 256; ++level)
      levels[channel][level] = convert((static_cast<float>(level) - mean) / deviation);
  }
  return levels;
}

template <typename T>
void write_square(const uint8_t* in, int stride, int side, const std::array<T, 256>& levels, T* out) {
  for (int row = 0; row < side; ++row, in += stride, out += side) {
#pragma GCC unroll 16
    for (int column = 0; column < side; ++column) out[column] = levels[in[column]];
  }
}

}  // namespace

PatchLayout::PatchLayout(const PatchFormat& format, Size size) : side_(format.side), size_(size) {
  if (format.dtype == SHMT_FLOAT32) {
    levels_ = normalised_levels(format, [](float value) { return value; });
  } else {
    levels_ = normalised_levels(format, format.dtype == SHMT_FLOAT16 ? to_float16 : to_bfloat16);
  }
}

void PatchLayout::write_band(Planes band, int64_t slot, int top, std::byte* tensor) const {
  const int64_t square = side_ * side_;
  const int64_t pixels_before = slot / kFramesPerPatch * size_.pixels() + int64_t{top} * size_.width;
  const int64_t start = pixels_before * 3 * kFramesPerPatch + slot % kFramesPerPatch * square;

  const auto write = [&]<typename T>(const Levels<T>& levels) {
    int64_t at = start;
    for (int left = 0; left < size_.width; left += band_height()) {
      for (int patch = 0; patch < kPatchesPerBlockSide * kPatchesPerBlockSide; ++patch) {
        const int row = patch / kPatchesPerBlockSide * side_;
        const int column = left + patch % kPatchesPerBlockSide * side_;
        for (int channel = 0; channel < 3; ++channel, at += kFramesPerPatch * square) {
          write_square(band.data + channel * band.plane_stride + row * size_.width + column, size_.width,
                       side_, levels[channel], reinterpret_cast<T*>(tensor) + at);
        }
      }
    }
  };
  std::visit(write, levels_);
}

}  // namespace shmt
