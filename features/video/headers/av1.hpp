#pragma once

#include <optional>

#include "features/video/headers/bits.hpp"
#include "features/video/headers/packet_traits.hpp"

namespace shmt::video {

// Reads temporal units: any number of hidden frames, and then one that is shown.
class Av1Headers {
 public:
  PacketTraits inspect(Bytes data);

 private:
  // What decides the layout of a frame's header.
  struct Sequence {
    uint32_t screen_content_tools = 0;
    uint32_t integer_motion = 0;
    int order_hint_bits = 0;
  };

  // Nothing for a stream with layers, frame ids or a decoder model, of which no frame is left out.
  static std::optional<Sequence> read_sequence(Bytes header);
  bool is_disposable(Bytes frame_header) const;

  std::optional<Sequence> sequence_;
  bool has_hidden_key_frame_ = false;  // showing one refreshes every reference
};

}  // namespace shmt::video
