// What a packet's first bytes say about its picture. Containers' keyframe flags are too often wrong to skip
// by.
#pragma once

#include <cstdint>
#include <span>

#include "features/ffmpeg/handles.hpp"

namespace shmt::video {

struct PacketTraits {
  bool entry = false;           // decoding can start here, and is exact from this picture on in display order
  bool noisy_entry = false;     // a decoder that starts here complains of the pictures that it has not seen
  bool disposable = false;      // no other picture depends on it
  bool hidden = false;          // it is decoded for reference, and never shown
  bool bidirectional = false;   // a B-picture
  bool parameter_sets = false;  // it carries headers that later packets depend on
};

class Bitstream {
 public:
  // The codecs that inspect() understands. Of any other it claims nothing.
  static bool is_known(AVCodecID codec);

  explicit Bitstream(const AVCodecParameters& codec);

  PacketTraits inspect(std::span<const uint8_t> data);
  PacketTraits inspect(const AVPacket& packet) {
    return inspect({packet.data, static_cast<size_t>(packet.size)});
  }

 private:
  using Bytes = std::span<const uint8_t>;

  Bytes next_unit(Bytes& rest) const;
  void read_hevc_configuration(Bytes record);
  void note_hevc_header(Bytes unit);
  PacketTraits inspect_h264(Bytes data) const;
  PacketTraits inspect_hevc(Bytes data);
  PacketTraits inspect_mpeg2(Bytes data) const;

  AVCodecID codec_;
  size_t length_bytes_ = 0;  // of the length before each unit; 0 where start codes divide them
  int top_temporal_layer_ = -1;
};

}  // namespace shmt::video
