#include "features/image/samples.hpp"

#include <algorithm>
#include <cstring>

#include "features/image/wide_samples.hpp"

namespace shmt::image {
namespace {

using Rgba = SampleLayout::Rgba;

constexpr uint8_t divided_by_255(int value) { return static_cast<uint8_t>((value + 127) / 255); }

uint32_t sample_at(const SampleLayout& layout, const uint8_t* row, size_t index) {
  if (layout.bits == 8) return row[index];
  if (layout.bits == 16) {
    const uint32_t first = row[2 * index], second = row[2 * index + 1];
    return layout.big_endian ? first << 8 | second : second << 8 | first;
  }
  const size_t bit = index * layout.bits;
  return row[bit / 8] >> (8 - layout.bits - bit % 8) & ((1U << layout.bits) - 1);
}

Rgba pixel_at(const SampleLayout& layout, const uint8_t* row, size_t x) {
  const auto sample = [&](size_t index) { return sample_at(layout, row, x * layout.samples + index); };
  const auto level = [&](size_t index) {
    if (layout.bits == 16) return static_cast<uint8_t>(sample(index) >> (layout.bits_used - 8));
    if (layout.bits == 8) return static_cast<uint8_t>(sample(index));
    return static_cast<uint8_t>(sample(index) * 255 / ((1U << layout.bits) - 1));
  };
  const auto colour = [&](size_t index) {
    return static_cast<uint8_t>(layout.inverted ? 255 - level(index) : level(index));
  };
  Rgba pixel{0, 0, 0, 255};
  size_t colours = 1;
  if (layout.colours == Colours::kPalette) {
    pixel = layout.palette[sample(0) & 255];
  } else if (layout.colours == Colours::kGrey) {
    std::fill_n(pixel.begin(), 3, colour(0));
  } else if (layout.colours == Colours::kRgb) {
    for (colours = 0; colours < 3; ++colours) pixel[colours] = colour(colours);
  } else {
    colours = 4;
    for (size_t ink = 0; ink < 3; ++ink) pixel[ink] = divided_by_255((255 - colour(ink)) * (255 - colour(3)));
  }
  if (layout.alpha != SampleLayout::Alpha::kNone) pixel[3] = level(colours);
  if (layout.transparent_colour == std::array{sample(0), sample(colours / 2), sample(colours - 1)})
    pixel[3] = 0;
  if (layout.alpha == SampleLayout::Alpha::kPremultiplied) {
    for (size_t i = 0; i < 3; ++i)
      pixel[i] = static_cast<uint8_t>(pixel[3] == 0 ? 0 : std::min(pixel[i] * 255 / pixel[3], 255));
  }
  return pixel;
}

template <typename PixelAt>
void write_pixels(int width, bool on_white, uint8_t* rgb, size_t step, PixelAt pixel_of) {
  for (int x = 0; x < width; ++x, rgb += step) {
    Rgba pixel = pixel_of(static_cast<size_t>(x));
    for (size_t i = 0; on_white && pixel[3] != 255 && i < 3; ++i)
      pixel[i] = divided_by_255(pixel[i] * pixel[3] + 255 * (255 - pixel[3]));
    std::memcpy(rgb, pixel.data(), 3);
  }
}

}  // namespace

SampleLayout SampleLayout::of_channels(int channels) {
  return {channels < 3 ? Colours::kGrey : Colours::kRgb, channels,
          channels % 2 == 0 ? Alpha::kStraight : Alpha::kNone};
}

bool SampleLayout::has_alpha() const {
  const auto is_clear = [](const Rgba& entry) { return entry[3] != 255; };
  return alpha != Alpha::kNone || transparent_colour ||
         (colours == Colours::kPalette && std::ranges::any_of(palette, is_clear));
}

void SampleLayout::describe(Description& about) const {
  about.colours = std::array{"grey", "rgb", "palette", "cmyk"}.at(static_cast<size_t>(colours));
  about.bits = bits;
  about.has_alpha = has_alpha();
  if (colours == Colours::kGrey && bits == 16) about.bits_used = bits_used;
}

uint32_t SampleLayout::greatest_in(const uint8_t* row, int width) const {
  uint32_t greatest = 0;
  for (int x = 0; x < width; ++x)
    greatest = std::max(greatest, sample_at(*this, row, size_t{1} * x * samples));
  return greatest;
}

void SampleLayout::use_bits(int count, Description& about) {
  about.bits_used = bits_used = count;
  if (count == 8) inverted = false;  // Pillow inverts no deep grey
}

void SampleLayout::to_rgb(const uint8_t* row, int width, Background background, uint8_t* rgb,
                          size_t step) const {
  const bool on_white = background == Background::kWhite && has_alpha();
  const auto write = [&](auto pixel_of) { write_pixels(width, on_white, rgb, step, pixel_of); };
  const bool is_plain =
      bits == 8 && !inverted && alpha != Alpha::kPremultiplied && !(on_white && transparent_colour);
  if (is_plain && colours == Colours::kRgb && samples == 3 && step == 3) {
    std::memcpy(rgb, row, size_t{3} * width);
  } else if (is_plain && colours == Colours::kRgb && samples == 4 && !on_white && step == 3) {
    for (int x = 0; x < width; ++x) std::memcpy(rgb + 3 * x, row + 4 * x, 4);  // a Picture's rows have room
  } else if (is_plain && colours == Colours::kRgb && samples == 4) {
    write([row](size_t x) { return Rgba{row[4 * x], row[4 * x + 1], row[4 * x + 2], row[4 * x + 3]}; });
  } else if (is_plain && colours == Colours::kGrey && samples == 1) {
    write([row](size_t x) { return Rgba{row[x], row[x], row[x], 255}; });
  } else if (is_plain && colours == Colours::kPalette && samples == 1) {
    write([this, row](size_t x) { return palette[row[x]]; });
  } else {
    write([this, row](size_t x) { return pixel_at(*this, row, x); });
  }
}

void WholeDecoder::read(Picture& rows, int count) {
  const bool is_first = !next_;
  Rows& next = next_ ? *next_ : next_.emplace(decode());
  if (is_first && layout_.is_deep_grey()) {
    uint32_t greatest = 0;
    for (int y = 0; y < about.size.height; ++y)
      greatest = std::max(greatest, layout_.greatest_in(next.data + y * next.stride, about.size.width));
    layout_.use_bits(bits_in_use(greatest, layout_.declared_bits), about);
  }
  for (int y = 0; y < count; ++y, next.data += next.stride)
    layout_.to_rgb(next.data, about.size.width, background_, rows.row(y));
}

}  // namespace shmt::image
