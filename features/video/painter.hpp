#pragma once

#include <vector>

#include "features/pixels/resizer.hpp"
#include "features/video/canvas.hpp"
#include "features/video/rgb_converter.hpp"

namespace shmt::video {

// One thread's way from decoded frames to their slots of the canvas.
class Painter {
 public:
  explicit Painter(const Canvas& canvas);

  // Does nothing for a frame that is not sampled.
  void paint(const AVFrame& frame, int64_t index);

 private:
  void paint_slot(RgbImage image, int64_t slot);

  const Canvas& canvas_;
  RgbConverter converter_;
  Resizer resizer_;
  std::vector<uint8_t> band_;
};

}  // namespace shmt::video
