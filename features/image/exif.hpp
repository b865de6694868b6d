// Which way up a picture is, by its EXIF data or else its XMP, as Pillow reads them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "features/pixels/orientation.hpp"

namespace shmt::image {

using Bytes = std::span<const uint8_t>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// The number in `count` bytes from `offset` on, or 0 if they are not all there.
uint32_t number_at(Bytes bytes, size_t offset, size_t count, bool big_endian);

struct OrientationTag {
  std::optional<uint32_t> from_exif;
  std::optional<uint32_t> from_xmp;

  // Data that cannot be read gives no orientation. Of several, the first that gives one counts.
  void read_exif(Bytes exif);
  void read_xmp(std::string_view xmp);

  // From 1, which is upright, to 8.
  int value() const;
  Orientation turn() const;
};

}  // namespace shmt::image
