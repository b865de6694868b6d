#include "features/video/headers/mpeg4.hpp"

#include <bit>
#include <optional>

namespace shmt::video {

PacketTraits Mpeg4Headers::inspect(Bytes data) {
  enum : uint8_t { kFirstLayer = 0x20, kLastLayer = 0x2f, kPicture = 0xb6 };
  std::optional<PacketTraits> first;
  bool has_layer = false;
  for (Bytes rest = data; !rest.empty();) {
    take(rest, bytes_before_start_code(rest));
    const size_t start = data.size() - rest.size();
    take(rest, kStartCode.size());
    const size_t code = take_number(rest, 1);
    if (code >= kFirstLayer && code <= kLastLayer) {
      read_layer(rest);
      has_layer = true;
    } else if (code == kPicture && first) {
      first->packed_offset = start;
      break;
    } else if (code == kPicture) {
      first = inspect_picture(rest);
    }
  }
  PacketTraits traits = first.value_or(PacketTraits{.hidden = true});
  traits.parameter_sets = has_layer;
  return traits;
}

// ISO 14496-2, 6.2.3, as far as vop_time_increment_resolution.
void Mpeg4Headers::read_layer(Bytes header) {
  constexpr uint32_t kCustomAspect = 15, kRectangular = 0;
  BitReader bits(header);
  bits.skip(9);                   // random access, object type
  if (bits.flag()) bits.skip(7);  // version, priority
  if (bits.number(4) == kCustomAspect) bits.skip(16);
  if (bits.flag()) {
    bits.skip(3);                    // chroma format, low delay
    if (bits.flag()) bits.skip(79);  // the buffer model
  }
  const bool is_rectangular = bits.number(2) == kRectangular;
  bits.skip(1);
  const uint32_t resolution = bits.number(16);
  time_bits_ =
      is_rectangular && resolution > 0 ? std::max(static_cast<int>(std::bit_width(resolution - 1)), 1) : 0;
}

// 6.2.5, as far as vop_coded.
PacketTraits Mpeg4Headers::inspect_picture(Bytes header) const {
  constexpr uint32_t kIntra = 0, kBidirectional = 2;
  BitReader bits(header);
  const uint32_t type = bits.number(2);
  while (bits.flag()) continue;  // whole seconds
  const bool marker_before = bits.flag();
  bits.skip(time_bits_);
  const bool marker_after = bits.flag();
  const bool is_coded = bits.flag();
  const bool is_understood = time_bits_ > 0 && marker_before && marker_after;
  if (is_understood && !is_coded) return {.hidden = true};
  return {.entry = is_understood && type == kIntra,
          .disposable = type == kBidirectional,
          .bidirectional = type == kBidirectional};
}

}  // namespace shmt::video
