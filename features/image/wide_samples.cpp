#include "features/image/wide_samples.hpp"

#include <algorithm>
#include <cmath>

namespace shmt::image {

int bits_in_use(double greatest, int declared) {
  return greatest < 256 ? 8 : std::max(std::ilogb(greatest) + 1, declared);
}

std::vector<uint8_t> narrow_samples(const WideSamples& samples, SampleLayout& layout, Description& about) {
  std::vector<uint8_t> levels(static_cast<size_t>(about.size.pixels()) * layout.samples);
  const auto narrow = [&](size_t first, size_t end, bool is_grey) {
    const auto for_each = [&](auto visit) {
      for (size_t pixel = 0; pixel < levels.size(); pixel += layout.samples) {
        for (size_t i = pixel + first; i < pixel + end; ++i) visit(i, samples.at(i));
      }
    };
    double greatest = 0;
    for_each([&](size_t, double value) {
      greatest = std::isfinite(value) ? std::max(greatest, value) : greatest;
    });
    const int bits = bits_in_use(greatest, layout.declared_bits);
    // Pillow reads only grey ones, and takes those as they are. Highlights and ringing may pass 1 a little.
    const bool are_fractions = samples.are_floats && greatest > 0 && greatest < 2;
    const bool is_stretched = are_fractions && !is_grey;
    const double scale = is_stretched ? 255 : std::ldexp(1, 8 - bits), half = is_stretched ? 0.5 : 0;
    for_each([&](size_t i, double value) {
      levels[i] = value > 0 ? static_cast<uint8_t>(std::min(value * scale + half, 255.0)) : 0;
    });
    if (!is_grey) return;
    layout.use_bits(bits, about);
    if (are_fractions)
      about.warnings.emplace_back("the image is nearly black: its floats are all below 2, and white is 255");
  };
  const size_t colours = layout.colours == Colours::kGrey ? 1 : layout.colours == Colours::kRgb ? 3 : 4;
  narrow(0, colours, colours == 1);
  if (layout.alpha != SampleLayout::Alpha::kNone) narrow(colours, colours + 1, false);
  layout.bits = 8;
  return levels;
}

}  // namespace shmt::image
