// Scans and depth maps keep 8 to 14 bits in a sample of 16 or 32, or in a float. Pillow clips those to 255,
// and their high byte is black. So they are scaled by the bits that they use.
#pragma once

#include <functional>
#include <vector>

#include "features/image/samples.hpp"

namespace shmt::image {

// 8 if no value is over 255. Else the `declared` ones, or as many as the greatest value needs.
int bits_in_use(double greatest, int declared);

struct WideSamples {
  std::function<double(size_t)> at;  // counted through the whole picture
  bool are_floats = false;
};

// The samples in 8 bits, of which `layout` then tells.
std::vector<uint8_t> narrow_samples(const WideSamples& samples, SampleLayout& layout, Description& about);

}  // namespace shmt::image
