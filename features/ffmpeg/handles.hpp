// FFmpeg's headers, and an owning type for each of its handles.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
}

#include <memory>
#include <new>

namespace shmt::ffmpeg {

// Most of FFmpeg's destructors take the pointer's address.
template <auto Free>
struct FreeByAddress {
  template <typename T>
  void operator()(T* handle) const {
    Free(&handle);
  }
};

template <typename T, auto Free>
using Owned = std::unique_ptr<T, FreeByAddress<Free>>;

using CodecParameters = Owned<AVCodecParameters, avcodec_parameters_free>;
using Decoder = Owned<AVCodecContext, avcodec_free_context>;
using Frame = Owned<AVFrame, av_frame_free>;
using Packet = Owned<AVPacket, av_packet_free>;

template <typename T>
T* allocated(T* handle) {
  if (handle == nullptr) throw std::bad_alloc();
  return handle;
}

inline Frame make_frame() { return Frame(allocated(av_frame_alloc())); }
inline Packet make_packet() { return Packet(allocated(av_packet_alloc())); }

}  // namespace shmt::ffmpeg
