#pragma once

#include <functional>

#include "features/ffmpeg/handles.hpp"

namespace shmt::ffmpeg {

// No decoder takes memory for a larger picture. 8K video has half as many pixels.
inline constexpr int64_t kMaxFramePixels = int64_t{8192} * 8192;

// A decoder that works on the caller's thread alone. Throws BadMedia.
Decoder open_decoder(const AVCodecParameters& parameters, AVRational time_base);
inline Decoder open_decoder(const AVStream& stream) {
  return open_decoder(*stream.codecpar, stream.time_base);
}

// Sends a packet, or nullptr to drain, and hands `take` each frame that is then ready. Returns FFmpeg's first
// error code, or 0; the decoder can go on after an error.
int decode(AVCodecContext& decoder, const AVPacket* packet, AVFrame& frame,
           const std::function<void(const AVFrame&)>& take);

inline bool is_damaged(const AVFrame& frame) {
  return frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0;
}

}  // namespace shmt::ffmpeg
