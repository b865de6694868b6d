#pragma once

#include "features/video/headers/bits.hpp"
#include "features/video/headers/packet_traits.hpp"

namespace shmt::video {

// MPEG-4 part 2, as DivX and Xvid write it: a packet may hold two pictures, or one that is "not coded".
class Mpeg4Headers {
 public:
  // The traits are those of the first picture.
  PacketTraits inspect(Bytes data);

 private:
  void read_layer(Bytes header);
  PacketTraits inspect_picture(Bytes header) const;

  int time_bits_ = 0;  // 0 until a layer's header has been read
};

}  // namespace shmt::video
