#pragma once

#include <cstdint>
#include <vector>

#include "features/recipe/resampling.hpp"

namespace shmt {

// The filter's weight at a distance of `x` inputs.
double weight_at(Filter filter, double x);

// One axis of an antialiased resize of uint8: for each output position, the weights of the inputs from
// `first` on. Torch's have 16 bits. Pillow's have 24, of which the last kFineBits are kept apart, so that
// both parts can be multiplied in 16-bit lanes.
struct ExactFilter {
  static constexpr int kTapsAtOnce = 4;
  static constexpr int kFineBits = 8;

  // For `count` of the outputs, from `start` on.
  ExactFilter(Resampling resampling, int inputs, int outputs, int start, int count);

  // Up to the last one that has any weight.
  int taps_of(size_t output) const;
  // Of `inputs`, the one after the last that an output may need.
  int end_of_inputs(int inputs) const;
  // Makes it the filter for inputs and outputs that both come in reverse order.
  void mirror(int inputs);

  bool is_identity;
  int precision = 0;  // the bits after the point of `weights`
  int taps = 0;       // a multiple of kTapsAtOnce; those past the end of the input have no weight
  std::vector<int> first;
  std::vector<int16_t> weights;
  // Empty, or the bits after those of `weights`. The sum of their products is shifted right by kFineBits, and
  // then added to that of the others.
  std::vector<int16_t> fine_weights;
};

}  // namespace shmt
