#pragma once

#include <optional>

#include "features/pixels/exact_resizer.hpp"
#include "features/pixels/resizer.hpp"
#include "features/video/paint/canvas.hpp"
#include "features/video/paint/rgb_converter.hpp"

namespace shmt::video {

// Converts and resizes decoded frames into their slots of the canvas. Each thread has its own.
class Painter {
 public:
  explicit Painter(const Canvas& canvas);

  // These do nothing for a frame that is not sampled.
  void paint(const AVFrame& frame, int64_t index);
  void paint(RgbImage image, Size size, int64_t index);

 private:
  void paint_slot(RgbImage image, int64_t slot);
  void place_resized(RgbImage image, int64_t slot) const;

  const Canvas& canvas_;
  RgbConverter converter_;
  Size from_;  // what the resizer that is in use takes
  std::optional<Resizer> resizer_;
  std::optional<ExactResizer> exact_resizer_;
};

}  // namespace shmt::video
