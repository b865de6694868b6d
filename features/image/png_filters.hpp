#pragma once

#include <cstddef>
#include <cstdint>

namespace shmt::image {

// Undoes the filter of one row in place. A vector may read a few bytes past either row. False for an unknown
// filter.
bool unfilter_row(int filter, uint8_t* row, const uint8_t* above, size_t bytes, size_t pixel_bytes);

}  // namespace shmt::image
