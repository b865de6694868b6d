#pragma once

extern "C" {
#include <libswresample/swresample.h>
}

#include <array>
#include <vector>

#include "features/audio/samples.hpp"
#include "features/ffmpeg/handles.hpp"

namespace shmt::audio {

// Turns FFmpeg's frames into blocks of one rate and one number of channels. A block is valid until the next
// call, and for as long as its frame is.
class Interleaver {
 public:
  // If it `downmixes`, the blocks have one channel. `as_int16` rounds and clips as the ffmpeg command does.
  void set_format(int rate, const AVChannelLayout& layout, bool downmixes, bool as_int16);

  Block convert(const AVFrame& frame);
  // What the converter still holds.
  Block drain() { return converter_ ? run_converter(nullptr, 0) : Block{}; }

 private:
  Block convert_by_library(const AVFrame& frame);
  Block run_converter(const uint8_t** planes, int frames);
  int checked(int code) const;

  int rate_ = 0;
  int channels_ = 0;
  bool as_int16_ = false;
  ffmpeg::Frame layout_owner_ = ffmpeg::make_frame();
  ffmpeg::Owned<SwrContext, swr_free> converter_;
  std::array<int, 3> converter_input_{};
  std::vector<float> floats_;
};

}  // namespace shmt::audio
