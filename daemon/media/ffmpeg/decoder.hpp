#pragma once

#include "daemon/media/ffmpeg/handles.hpp"

namespace shmt::ffmpeg {

// No decoder takes memory for a larger picture. 8K video has half as many pixels.
inline constexpr int64_t kMaxFramePixels = int64_t{8192} * 8192;

// A decoder that works on the caller's thread alone. Throws BadMedia.
Decoder open_decoder(const AVStream& stream);

}  // namespace shmt::ffmpeg
