// What differs between the supported versions of FFmpeg, 5.1 and later.
#pragma once

#include <cstdint>

#include "features/ffmpeg/handles.hpp"

namespace shmt::ffmpeg {

// The container's 3x3 display matrix, or nullptr.
inline const int32_t* display_matrix(const AVStream& stream) {
  constexpr size_t kBytes = 9 * sizeof(int32_t);
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 30, 100)
  const AVPacketSideData* found = av_packet_side_data_get(
      stream.codecpar->coded_side_data, stream.codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
  return found != nullptr && found->size >= kBytes ? reinterpret_cast<const int32_t*>(found->data) : nullptr;
#else
  size_t size = 0;
  const uint8_t* data = av_stream_get_side_data(&stream, AV_PKT_DATA_DISPLAYMATRIX, &size);
  return size >= kBytes ? reinterpret_cast<const int32_t*>(data) : nullptr;
#endif
}

inline bool is_interlaced(const AVFrame& frame) {
#ifdef AV_FRAME_FLAG_INTERLACED
  return (frame.flags & AV_FRAME_FLAG_INTERLACED) != 0;
#else
  return frame.interlaced_frame != 0;
#endif
}

// The frame rate that a stream's own headers give, or 0/1. Before 6.1 it is in avg_frame_rate.
inline AVRational coded_frame_rate([[maybe_unused]] const AVStream& stream) {
#if LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 11, 100)
  return stream.codecpar->framerate;
#else
  return {0, 1};
#endif
}

}  // namespace shmt::ffmpeg
