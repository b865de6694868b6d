#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace shmt {

struct Image {
  using Pixel = std::array<uint8_t, 3>;

  Image(size_t columns, size_t rows)
      : width(columns), height(rows), pixels(columns * rows, {255, 255, 255}) {}
  Pixel& at(size_t x, size_t y) { return pixels[y * width + x]; }

  size_t width, height;
  std::vector<Pixel> pixels;
};

std::string encode_png(const Image& image);

}  // namespace shmt
