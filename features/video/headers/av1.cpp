#include "features/video/headers/av1.hpp"

namespace shmt::video {
namespace {

constexpr uint32_t kChosenByEachFrame = 2;

struct Obu {
  enum Type : uint8_t { kSequenceHeader = 1, kFrameHeader = 3, kFrame = 6 };
  size_t type;
  Bytes payload;
};

// AV1 5.3.
Obu take_obu(Bytes& rest) {
  const size_t header = take_number(rest, 1);
  const bool has_extension = (header & 4) != 0, has_size = (header & 2) != 0;
  if (has_extension) take(rest, 1);
  size_t size = has_size ? 0 : rest.size();
  for (int shift = 0; has_size && shift < 56; shift += 7) {
    const size_t byte = take_number(rest, 1);
    size |= (byte & 0x7f) << shift;
    if (byte < 0x80) break;
  }
  return {header >> 3 & 15, take(rest, size)};
}

// AV1 5.5.3.
void skip_timing_info(BitReader& bits) {
  bits.skip(64);
  if (!bits.flag()) return;
  size_t leading_zeros = 0;
  while (leading_zeros < 32 && !bits.flag()) ++leading_zeros;
  bits.skip(leading_zeros);
}

}  // namespace

PacketTraits Av1Headers::inspect(Bytes data) {
  // A frame's header starts with show_existing_frame, frame_type and show_frame.
  constexpr int kShownKeyFrame = 0b0'00'1, kHiddenKeyFrame = 0b0'00'0;
  PacketTraits traits;
  bool has_sequence_header = false, has_frame = false;
  for (Bytes rest = data; !rest.empty();) {
    const size_t start = data.size() - rest.size();
    const Obu obu = take_obu(rest);
    if (obu.type == Obu::kSequenceHeader) {
      sequence_ = read_sequence(obu.payload);
      has_sequence_header = true;
      traits.disposable = false;
    }
    if ((obu.type != Obu::kFrameHeader && obu.type != Obu::kFrame) || obu.payload.empty()) continue;
    const int kind = obu.payload[0] >> 4;
    if (!has_frame) traits.entry = has_sequence_header && kind == kShownKeyFrame;
    has_frame = true;
    has_hidden_key_frame_ |= kind == kHiddenKeyFrame;
    traits.disposable = is_disposable(obu.payload);
    traits.needed_bytes = start;
  }
  return traits;
}

// AV1 5.5.1.
std::optional<Av1Headers::Sequence> Av1Headers::read_sequence(Bytes header) {
  BitReader bits(header);
  bits.skip(4);  // profile, still picture
  const bool is_reduced = bits.flag();
  if (is_reduced) return std::nullopt;
  if (bits.flag()) {
    skip_timing_info(bits);
    const bool has_decoder_model = bits.flag();
    if (has_decoder_model) return std::nullopt;
  }
  const bool has_display_delay = bits.flag();
  const bool has_layers = bits.number(5 + 12) != 0;
  if (has_layers) return std::nullopt;
  const uint32_t level = bits.number(5);
  if (level > 7) bits.skip(1);
  if (has_display_delay && bits.flag()) bits.skip(4);
  const uint32_t width_bits = bits.number(4) + 1;
  const uint32_t height_bits = bits.number(4) + 1;
  bits.skip(width_bits + height_bits);
  const bool has_frame_ids = bits.flag();
  if (has_frame_ids) return std::nullopt;

  bits.skip(7);  // coding tools
  const bool has_order_hint = bits.flag();
  if (has_order_hint) bits.skip(2);
  Sequence sequence;
  sequence.screen_content_tools = bits.flag() ? kChosenByEachFrame : bits.number(1);
  if (sequence.screen_content_tools > 0)
    sequence.integer_motion = bits.flag() ? kChosenByEachFrame : bits.number(1);
  if (has_order_hint) sequence.order_hint_bits = static_cast<int>(bits.number(3)) + 1;
  return bits.is_past_end() ? std::nullopt : std::optional(sequence);
}

// AV1 5.9.2, as far as refresh_frame_flags. All that a frame leaves behind is in the slots that it refreshes.
bool Av1Headers::is_disposable(Bytes frame_header) const {
  constexpr uint32_t kShownInterFrame = 0b01'1;
  if (!sequence_) return false;
  BitReader bits(frame_header);
  const bool shows_existing_frame = bits.flag();
  if (shows_existing_frame) return !has_hidden_key_frame_;
  if (bits.number(3) != kShownInterFrame) return false;
  const bool is_error_resilient = bits.flag();
  bits.skip(1);  // disable_cdf_update
  const bool has_screen_content_tools = sequence_->screen_content_tools == kChosenByEachFrame
                                            ? bits.flag()
                                            : sequence_->screen_content_tools != 0;
  if (has_screen_content_tools && sequence_->integer_motion == kChosenByEachFrame) bits.skip(1);
  bits.skip(1 + sequence_->order_hint_bits);  // frame_size_override_flag, order_hint
  if (!is_error_resilient) bits.skip(3);      // primary_ref_frame
  const uint32_t refreshed_slots = bits.number(8);
  return refreshed_slots == 0 && !bits.is_past_end();
}

}  // namespace shmt::video
