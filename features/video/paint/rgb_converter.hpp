#pragma once

extern "C" {
#include <libswscale/swscale.h>
}

#include "features/ffmpeg/handles.hpp"
#include "features/video/scan/orientation.hpp"
#include "libshm/base/owned.hpp"

namespace shmt::video {

// Turns decoded frames into upright RGB of one size, as `ffmpeg -vf scale=flags=bilinear,format=rgb24` does.
class RgbConverter {
 public:
  RgbConverter(Orientation orientation, Size upright) : orientation_(orientation), upright_(upright) {}

  // RGB24, in rows that are padded to a multiple of 64 pixels. It is valid until the next call.
  const AVFrame& convert(const AVFrame& frame);

 private:
  struct Conversion {
    Size from;
    Size to;
    int format = AV_PIX_FMT_NONE;
    AVColorSpace matrix = AVCOL_SPC_UNSPECIFIED;
    AVColorRange range = AVCOL_RANGE_UNSPECIFIED;

    bool operator==(const Conversion&) const = default;
  };

  const AVFrame& turn(const AVFrame& frame);
  const AVFrame& to_rgb(const AVFrame& frame, Size size);
  void prepare(const Conversion& conversion);

  Orientation orientation_;
  Size upright_;
  Conversion prepared_;
  Owned<SwsContext, sws_freeContext> scaler_;
  ffmpeg::Frame turned_ = ffmpeg::make_frame();
  ffmpeg::Frame rgb_ = ffmpeg::make_frame();
};

}  // namespace shmt::video
