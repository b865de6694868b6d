// What a packet's first bytes say about its picture. Containers' keyframe flags are too often wrong to skip
// by.
#pragma once

#include "features/ffmpeg/handles.hpp"
#include "features/video/headers/av1.hpp"
#include "features/video/headers/mpeg4.hpp"

namespace shmt::video {

class Bitstream {
 public:
  // The codecs that inspect() understands. Of any other it claims nothing.
  static bool is_known(AVCodecID codec);

  explicit Bitstream(const AVCodecParameters& codec);

  PacketTraits inspect(Bytes data);
  PacketTraits inspect(const AVPacket& packet) {
    return inspect({packet.data, static_cast<size_t>(packet.size)});
  }

 private:
  Bytes next_unit(Bytes& rest) const;
  void read_hevc_configuration(Bytes record);
  void note_hevc_header(Bytes unit);
  PacketTraits inspect_h264(Bytes data) const;
  PacketTraits inspect_hevc(Bytes data);
  PacketTraits inspect_mpeg2(Bytes data) const;

  AVCodecID codec_;
  size_t length_bytes_ = 0;  // of the length before each unit; 0 where start codes divide them
  int top_temporal_layer_ = -1;
  Av1Headers av1_;
  Mpeg4Headers mpeg4_;
};

}  // namespace shmt::video
