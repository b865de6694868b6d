// The arithmetic of an exact resize, which gives the same bits with every instruction set.
#pragma once

#include "features/pixels/exact_passes.hpp"

namespace shmt {

// Resizes rows of `size` into the first ones of `out`. It writes up to 4 bytes after the filter's last
// output.
void weigh_along_rows(RgbImage rows, Size size, const PairedFilter& filter, const Picture& out);

// One row of the output, from the `taps` rows that it needs. `bytes` is a multiple of 64.
void weigh_along_columns(RgbImage rows, const ExactFilter& filter, size_t output, int taps, size_t bytes,
                         uint8_t* out);

}  // namespace shmt
