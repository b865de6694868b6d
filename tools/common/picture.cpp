#include "tools/common/picture.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "libshm/base/units.hpp"

namespace shmt {
namespace {

constexpr size_t kGap = 4;
constexpr size_t kStripFrames = 1000;
constexpr size_t kSheetWidth = 2000;

size_t divide_up(size_t value, size_t by) { return round_up(value, by) / by; }

bool is_frames(const TensorSpec& tensor) {
  return tensor.dtype == SHMT_UINT8 && tensor.shape.size() == 4 &&
         (tensor.shape[1] == 3 || tensor.shape[3] == 3);
}

float float_at(const FileTensor& tensor, size_t index) {
  const size_t size = dtype_size(tensor.spec.dtype);
  uint32_t bits = 0;
  std::memcpy(&bits, &tensor.bytes[index * size], size);
  if (tensor.spec.dtype == SHMT_BFLOAT16) return std::bit_cast<float>(bits << 16);
  if (tensor.spec.dtype == SHMT_FLOAT32) return std::bit_cast<float>(bits);
  return std::bit_cast<float>((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) *
         0x1p112F;  // rebiases the exponent
}

// From black through purple and orange to pale yellow, for a level from 0 to 1.
Image::Pixel heat(float level) {
  constexpr std::array<Image::Pixel, 5> kStops{
      {{0, 0, 8}, {80, 20, 120}, {185, 55, 110}, {250, 140, 70}, {255, 250, 190}}};
  const float position = (level > 0 ? std::min(level, 1.0F) : 0) * (kStops.size() - 1);
  const size_t stop = std::min(static_cast<size_t>(position), kStops.size() - 2);
  Image::Pixel pixel{};
  for (size_t channel = 0; channel < pixel.size(); ++channel) {
    pixel[channel] = static_cast<uint8_t>(std::lerp(
        float(kStops[stop][channel]), float(kStops[stop + 1][channel]), position - static_cast<float>(stop)));
  }
  return pixel;
}

Image spectrogram(const FileTensor& tensor) {
  const size_t bands = tensor.spec.shape[0], frames = tensor.spec.shape[1];
  float low = INFINITY, high = -INFINITY;
  for (size_t i = 0; i < bands * frames; ++i) {
    low = std::fmin(low, float_at(tensor, i));
    high = std::fmax(high, float_at(tensor, i));
  }
  const size_t strip_height = bands + kGap;
  Image image(std::min(frames, kStripFrames), divide_up(frames, kStripFrames) * strip_height - kGap);
  for (size_t band = 0; band < bands; ++band) {
    for (size_t frame = 0; frame < frames; ++frame) {
      image.at(frame % kStripFrames, frame / kStripFrames * strip_height + bands - 1 - band) =
          heat((float_at(tensor, band * frames + frame) - low) / (high - low));
    }
  }
  return image;
}

uint8_t box_mean(const uint8_t* corner, size_t stride, size_t step, size_t side) {
  size_t sum = 0;
  for (size_t y = 0; y < side; ++y) {
    for (size_t x = 0; x < side; ++x) sum += corner[y * stride + x * step];
  }
  return static_cast<uint8_t>(sum / (side * side));
}

Image contact_sheet(const FileTensor& tensor) {
  const auto& shape = tensor.spec.shape;
  const bool channels_last = shape[1] != 3;
  const size_t count = shape[0], height = shape[channels_last ? 1 : 2], width = shape[channels_last ? 2 : 3];
  const size_t step = channels_last ? 3 : 1, channel_step = channels_last ? 1 : height * width;
  const auto across = static_cast<size_t>(std::ceil(std::sqrt(static_cast<double>(count))));
  const size_t shrink = std::min({divide_up(across * width, kSheetWidth), width, height});
  const size_t tile_width = width / shrink, tile_height = height / shrink;
  Image image(across * (tile_width + kGap) - kGap, divide_up(count, across) * (tile_height + kGap) - kGap);
  for (size_t plane = 0; plane < count * 3; ++plane) {
    const auto* source = reinterpret_cast<const uint8_t*>(tensor.bytes.data()) +
                         plane / 3 * 3 * height * width + plane % 3 * channel_step;
    const size_t left = plane / 3 % across * (tile_width + kGap),
                 top = plane / 3 / across * (tile_height + kGap);
    for (size_t y = 0; y < tile_height; ++y) {
      for (size_t x = 0; x < tile_width; ++x) {
        image.at(left + x, top + y)[plane % 3] =
            box_mean(source + (y * width + x) * shrink * step, width * step, step, shrink);
      }
    }
  }
  return image;
}

}  // namespace

bool can_draw(const TensorSpec& tensor) {
  const bool is_float =
      tensor.dtype == SHMT_FLOAT16 || tensor.dtype == SHMT_BFLOAT16 || tensor.dtype == SHMT_FLOAT32;
  // A model's patches are a matrix too, but a far taller one.
  constexpr int64_t kMaxBands = 512;
  return tensor.nbytes() > 0 &&
         (is_frames(tensor) || (is_float && tensor.shape.size() == 2 && tensor.shape[0] <= kMaxBands));
}

Image draw(const FileTensor& tensor) {
  return is_frames(tensor.spec) ? contact_sheet(tensor) : spectrogram(tensor);
}

}  // namespace shmt
