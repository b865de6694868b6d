#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "features/pixels/picture.hpp"

namespace shmt {

// Three planes of unpadded rows.
struct Planes {
  uint8_t* data;
  ptrdiff_t plane_stride;
};

// For each output position along one axis, `taps` weights for the inputs from `first` on.
struct CubicFilter {
  CubicFilter(int inputs, int outputs);

  int taps = 0;
  std::vector<int> first;
  std::vector<float> weights;
};

// The antialiased bicubic resize of torchvision: float32 throughout, and one rounding at the end.
class Resizer {
 public:
  Resizer(Size from, Size to);

  // Writes the whole output as three planes.
  void resize_planar(RgbImage image, uint8_t* planes);
  // Writes the whole output as unpadded rows of RGB.
  void resize_interleaved(RgbImage image, uint8_t* rgb);

 private:
  // Puts a few rows of the output, from `top` on, into rounded_.
  void blend(RgbImage image, int top, int rows);

  Size from_;
  Size to_;
  CubicFilter vertical_;
  CubicFilter horizontal_;
  std::vector<float> blended_;  // a few rows of the output's height and the input's width
  std::vector<float> rgbx_;     // the same rows at the output's width
  std::vector<uint8_t> rounded_;
};

}  // namespace shmt
