// How a client packs what has no file format, for the worker.
#pragma once

#include <array>
#include <cstdint>

namespace shmt {

using PackedMagic = std::array<char, 8>;

// Followed by unpadded rows of 8-bit grey, RGB or RGBA.
struct PackedPixels {
  static constexpr PackedMagic kMagic{'S', 'H', 'M', 'T', 'P', 'I', 'X', '1'};

  PackedMagic magic = kMagic;
  uint32_t height = 0;
  uint32_t width = 0;
  uint32_t channels = 0;
};
static_assert(sizeof(PackedPixels) == 20);

// Followed by each image's size in bytes as a uint64, and then by the images: files, or packed pixels.
struct PackedImages {
  static constexpr PackedMagic kMagic{'S', 'H', 'M', 'T', 'L', 'S', 'T', '1'};  // alpha is dropped
  // The background is here, and not in the recipe's text, so that no key depends on it needlessly.
  static constexpr PackedMagic kOnWhiteMagic{'S', 'H', 'M', 'T', 'L', 'S', 'T', 'W'};
  static constexpr uint64_t kMaxCount = 65536;

  PackedMagic magic = kMagic;
  uint64_t count = 0;
};

}  // namespace shmt
