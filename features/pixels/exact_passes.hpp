// The two passes of an exact resize. Each takes rows in order, a strip at a time, and gives them on while
// they are still in the cache.
#pragma once

#include <functional>

#include "features/pixels/exact_filter.hpp"
#include "features/pixels/picture.hpp"

namespace shmt {

inline constexpr int kStripRows = 16;

// Takes the next rows, at most kStripRows of them.
using StripSink = std::function<void(RgbImage rows, int count)>;

// A filter whose inputs go in pairs that start at even positions, as the kernel multiplies them.
struct PairedFilter {
  // The kernel writes this many outputs at once, so some without weights follow the last.
  static constexpr int kOutputsAtOnce = 4;

  explicit PairedFilter(const ExactFilter& filter);

  int precision;
  int pairs = 1;  // of each output
  std::vector<int> first_pair;
  std::vector<int16_t> weights;
  std::vector<int16_t> fine_weights;
};

// Changes the width.
class WidthPass {
 public:
  WidthPass(const ExactFilter& filter, int inputs, StripSink next);
  void operator()(RgbImage rows, int count);

 private:
  PairedFilter filter_;
  int inputs_;
  StripSink next_;
  Picture strip_;
};

// Changes the height. It keeps only the rows that outputs still need.
class HeightPass {
 public:
  HeightPass(ExactFilter filter, int inputs, int width, StripSink next);
  // Before each picture.
  void start();
  void operator()(RgbImage rows, int count);

 private:
  ExactFilter filter_;
  int inputs_;
  int width_;
  StripSink next_;
  Picture kept_;
  int kept_top_ = 0;
  int kept_rows_ = 0;
  size_t outputs_done_ = 0;
  Picture strip_;
  int strip_rows_ = 0;
};

}  // namespace shmt
