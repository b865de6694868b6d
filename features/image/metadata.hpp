#pragma once

#include <string>

#include "features/image/decoder.hpp"

namespace shmt::image {

// An image result's metadata. `grid` counts the tiles, and is empty if the image was not split.
std::string metadata_of(const Description& about, Size grid, Background background);

}  // namespace shmt::image
