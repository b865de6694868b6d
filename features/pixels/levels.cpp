#include "features/pixels/levels.hpp"

#include <cstring>

#include "features/narrow.hpp"

namespace shmt {
namespace {

template <typename Convert>
auto level_table(const Normalisation& rule, Convert convert) {
  LevelTable<decltype(convert(0.0F))> table{};
  for (size_t channel = 0; channel < 3; ++channel) {
    for (int level = 0; level < 256; ++level)
      table[channel][level] =
          convert((static_cast<float>(level * rule.scale) - rule.mean[channel]) / rule.deviation[channel]);
  }
  return table;
}

}  // namespace

Levels normalised_levels(const Normalisation& normalisation) {
  if (normalisation.dtype == SHMT_UINT8)
    return level_table(normalisation, [](float value) { return static_cast<uint8_t>(value); });
  if (normalisation.dtype == SHMT_FLOAT32)
    return level_table(normalisation, [](float value) { return value; });
  return level_table(normalisation, normalisation.dtype == SHMT_FLOAT16 ? to_float16 : to_bfloat16);
}

std::byte* write_planes(RgbImage image, Size size, const Levels& levels, std::byte* out) {
  const auto write = [&]<typename T>(const LevelTable<T>& table) {
    auto* planes = reinterpret_cast<T*>(out);
    const int width = size.width;
    for (int y = 0; y < size.height; ++y) {
      for (int channel = 0; channel < 3; ++channel) {
        const uint8_t* in = image.from(y).data + channel;
        const T* level = table[channel].data();
        T* row = planes + channel * size.pixels() + int64_t{y} * width;
        for (int x = 0; x < width; ++x) row[x] = level[in[3 * x]];
      }
    }
    return out + 3 * size.pixels() * sizeof(T);
  };
  return std::visit(write, levels);
}

TensorSpec frame_tensor(int64_t frames, Size size, bool channels_last) {
  if (channels_last) return {"frame_tensor", SHMT_UINT8, {frames, size.height, size.width, 3}};
  return {"frame_tensor", SHMT_UINT8, {frames, 3, size.height, size.width}};
}

void write_frame(RgbImage image, Size size, bool channels_last, std::byte* out) {
  if (channels_last) {
    const size_t row_bytes = size_t{3} * size.width;
    for (int y = 0; y < size.height; ++y) std::memcpy(out + y * row_bytes, image.from(y).data, row_bytes);
    return;
  }
  write_planes(image, size, normalised_levels(Normalisation::none()), out);
}

}  // namespace shmt
