// Normalises pixels and lays them out, in one pass.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>

#include "features/layout/pixel_layout.hpp"

namespace shmt {

class PixelWriter {
 public:
  // Each channel's 256 levels, as elements of the tensor.
  template <typename T>
  using Levels = std::array<std::array<T, 256>, 3>;

  explicit PixelWriter(const PixelLayout& layout);

  // The tensor is a sequence of equal units, which are patches or the rows of planes.
  uint64_t unit_bytes() const;
  int64_t units() const;
  // Writes the units from `first` up to `end` to the start of `out`.
  void write(const uint8_t* pixels, int64_t first, int64_t end, std::byte* out) const;

 private:
  PixelLayout layout_;
  std::variant<Levels<float>, Levels<uint16_t>, Levels<uint8_t>> levels_;
};

}  // namespace shmt
