#pragma once

#include <cstddef>

namespace shmt::video {

struct PacketTraits {
  bool entry = false;           // decoding can start here, and is exact from this picture on in display order
  bool noisy_entry = false;     // a decoder that starts here complains of the pictures that it has not seen
  bool disposable = false;      // no other picture depends on the one that it shows
  bool hidden = false;          // it shows no picture
  bool bidirectional = false;   // a B-picture
  bool leading = false;         // HEVC: it refers to pictures from before the entry that it follows
  bool parameter_sets = false;  // it carries headers that later packets depend on
  size_t needed_bytes = 0;      // AV1: what comes before a disposable picture, and must be decoded
  size_t packed_offset = 0;     // MPEG-4: where a second picture starts, if there is one
};

}  // namespace shmt::video
