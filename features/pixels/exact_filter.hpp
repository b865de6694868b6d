#pragma once

#include <cstdint>
#include <vector>

#include "features/recipe/normalisation.hpp"

namespace shmt {

// The filter's weight at a distance of `x` inputs.
double weight_at(Filter filter, double x);

// One axis of torch's antialiased resize of uint8: for each output position, 16-bit weights of the inputs
// from `first` on.
struct ExactFilter {
  static constexpr int kTapsAtOnce = 4;

  // For `count` of the outputs, from `start` on.
  ExactFilter(Filter filter, int inputs, int outputs, int start, int count);

  bool is_identity;
  int precision = 0;  // the weights' bits after the point
  int taps = 0;       // a multiple of kTapsAtOnce; those past the end of the input have no weight
  std::vector<int> first;
  std::vector<int16_t> weights;
};

}  // namespace shmt
