#include "features/pixels/levels.hpp"

#include <cstring>
#include <numeric>

#include "features/narrow.hpp"

namespace shmt {
namespace {

template <typename Convert>
auto level_table(const Normalisation& rule, Convert convert) {
  LevelTable<decltype(convert(0.0F))> table{};
  for (size_t channel = 0; channel < 3; ++channel) {
    for (int level = 0; level < 256; ++level)
      table[channel][level] =
          convert((static_cast<float>(level) * rule.scale - rule.mean[channel]) / rule.deviation[channel]);
  }
  return table;
}

}  // namespace

Levels normalised_levels(const Normalisation& normalisation) {
  if (normalisation.dtype == SHMT_FLOAT32)
    return level_table(normalisation, [](float value) { return value; });
  return level_table(normalisation, normalisation.dtype == SHMT_FLOAT16 ? to_float16 : to_bfloat16);
}

Levels plain_levels() {
  LevelTable<uint8_t> table{};
  for (auto& channel : table) std::iota(channel.begin(), channel.end(), 0);
  return table;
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

std::byte* write_interleaved(RgbImage image, Size size, std::byte* out) {
  const size_t row_bytes = size_t{3} * size.width;
  for (int y = 0; y < size.height; ++y, out += row_bytes) std::memcpy(out, image.from(y).data, row_bytes);
  return out;
}

}  // namespace shmt
