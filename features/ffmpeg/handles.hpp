// FFmpeg's headers, and an owning type for each of its handles.
#pragma once

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libavutil/avstring.h>
}

#include <new>

#include "libshm/base/owned.hpp"

namespace shmt::ffmpeg {

// Most of FFmpeg's destructors take the pointer's address.
template <typename T, auto kFree>
void free_by_address(T* handle) {
  kFree(&handle);
}

template <typename T, auto kFree>
using Owned = shmt::Owned<T, free_by_address<T, kFree>>;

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
