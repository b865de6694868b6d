// From rows of samples, as files hold them, to RGB, as Pillow converts them.
#pragma once

#include <array>
#include <optional>

#include "features/image/decoder.hpp"

namespace shmt::image {

struct SampleLayout {
  enum class Colours : uint8_t { kGrey, kRgb, kPalette, kCmyk };
  enum class Alpha : uint8_t { kNone, kStraight, kPremultiplied };  // the sample after the colours
  using Rgba = std::array<uint8_t, 4>;

  Colours colours = Colours::kRgb;
  int samples = 3;  // of a pixel, with any that are not used
  Alpha alpha = Alpha::kNone;
  int bits = 8;           // 1, 2, 4, 8 or 16; others go through narrow_samples()
  int declared_bits = 0;  // that are in use, if the file says so
  int bits_used = 16;     // of 16: the highest 8 of these are the level
  bool big_endian = true;
  bool inverted = false;  // 0 is white, or full ink
  std::array<Rgba, 256> palette{};
  std::optional<std::array<uint32_t, 3>> transparent_colour;

  // Of 8-bit grey, grey with alpha, RGB or RGBA.
  static SampleLayout of_channels(int channels);
  size_t row_bytes(int64_t width) const { return (static_cast<size_t>(width) * samples * bits + 7) / 8; }
  bool has_alpha() const;
  void describe(Description& about) const;
  // Such samples are scaled by the greatest of them, so all must be seen before any is converted.
  bool is_deep_grey() const { return colours == Colours::kGrey && bits == 16 && alpha == Alpha::kNone; }
  uint32_t greatest_in(const uint8_t* row, int width) const;
  void use_bits(int count, Description& about);
  // `step` is the distance between the pixels of `rgb`, in bytes.
  void to_rgb(const uint8_t* row, int width, Background background, uint8_t* rgb, size_t step = 3) const;
};

using Colours = SampleLayout::Colours;

// For formats that are decoded at once, into rows of one layout.
class WholeDecoder : public Decoder {
 public:
  void read(Picture& rows, int count) final;

 protected:
  WholeDecoder(const char* format, Background background) : Decoder(format), background_(background) {}

  struct Rows {
    const uint8_t* data;
    size_t stride;
  };
  // Called once, at the first read.
  virtual Rows decode() = 0;

  SampleLayout layout_;

 private:
  Background background_;
  std::optional<Rows> next_;
};

}  // namespace shmt::image
