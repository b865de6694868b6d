// Several resizes of an image from one decoding.
#pragma once

#include <vector>

#include "features/image/decoder.hpp"

namespace shmt::image {

struct Resize {
  Size to;
  Resampling resampling;
  Window window{0, 0, to};       // the part of the result that is wanted
  std::optional<Window> crop{};  // the part of the upright image that is resized, which must lie within it
  std::byte* packed = nullptr;   // if set, it gets the result as [height, width, 3], instead of a Picture
};

// It takes the image from its decoder a strip at a time. Unless `turns`, it counts as upright as it is
// stored.
std::vector<Picture> read_resized(ImageFile& file, const std::vector<Resize>& wanted, bool turns = true);

}  // namespace shmt::image
