// An animated WebP's frames, which FFmpeg does not read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "features/pixels/picture.hpp"

struct WebPAnimDecoder;

namespace shmt::image {

class WebpAnimation {
 public:
  // libwebp looks each frame up from the first, so its time grows with the square of their number.
  static constexpr size_t kMostFrames = 32768;

  static bool is_one(int fd);

  // Reads the frames' headers. Throws BadMedia if there is no whole frame.
  explicit WebpAnimation(int fd);

  Size size() const { return size_; }
  // When each whole frame starts, in seconds, and then when the last one ends.
  const std::vector<double>& times() const { return times_; }
  // What the file lacks.
  const std::optional<std::string>& damage() const { return damage_; }

  // Blends the next frame onto the canvas. False if it does not decode.
  bool advance();
  // Without its alpha, and valid until the next call.
  RgbImage canvas();
  void rewind() { decoder_.reset(); }

 private:
  static void free_decoder(WebPAnimDecoder* decoder);

  PixelBuffer content_;
  size_t bytes_ = 0;
  Size size_;
  std::vector<double> times_{0};
  std::optional<std::string> damage_;
  Owned<WebPAnimDecoder, free_decoder> decoder_;
  uint8_t* rgba_ = nullptr;
  Picture rgb_;
};

}  // namespace shmt::image
