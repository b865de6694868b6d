#include "features/video/headers/bitstream.hpp"

#include <algorithm>
#include <array>

namespace shmt::video {
namespace {

// H.264 D.1.8: a recovery point with recovery_frame_cnt 0 and exact_match_flag set.
bool promises_exact_recovery(Bytes unit) {
  constexpr size_t kRecoveryPoint = 6;
  unit = unit.first(bytes_before_start_code(unit));
  size_t at = 1;
  const auto next_byte = [&]() -> size_t {
    if (at >= 2 && at < unit.size() && unit[at] == 3 && unit[at - 1] == 0 && unit[at - 2] == 0) ++at;
    return at < unit.size() ? unit[at++] : 0;
  };
  const auto next_number = [&] {
    size_t sum = 0;
    size_t byte = 0;
    while ((byte = next_byte()) == 255) sum += byte;
    return sum + byte;
  };
  while (at + 2 < unit.size()) {
    const size_t type = next_number();
    size_t size = next_number();
    if (type == kRecoveryPoint) return (next_byte() & 0xc0) == 0xc0;
    for (; size > 0 && at < unit.size(); --size) next_byte();
  }
  return false;
}

// H.264 7.3.3: first_mb_in_slice 0, then slice_type 1 or 6, in Exp-Golomb codes.
bool starts_b_slice(uint8_t byte) { return byte >> 4 == 0b1'010 || byte >> 2 == 0b1'00111; }

// RFC 6386, 9.1.
PacketTraits inspect_vp8(Bytes data) {
  return {.entry = (data[0] & 0x11) == 0x10, .hidden = (data[0] & 0x10) == 0};
}

// VP9 6.2 and annex B. A superframe joins hidden frames to one that is shown.
PacketTraits inspect_vp9(Bytes data) {
  const bool profile3 = (data[0] & 0x30) == 0x30;
  const int existing_inter_shown = data[0] >> (profile3 ? 0 : 1) & 0b111;
  const bool superframe = (data.back() & 0xe0) == 0xc0;
  return {.entry = existing_inter_shown == 0b001,
          .hidden = (existing_inter_shown & 0b101) == 0 && !superframe};
}

bool is_intra_only(AVCodecID codec) {
  return codec == AV_CODEC_ID_MJPEG || codec == AV_CODEC_ID_PRORES || codec == AV_CODEC_ID_DNXHD;
}

}  // namespace

bool Bitstream::is_known(AVCodecID codec) {
  constexpr std::array kKnown{AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MPEG4,
                              AV_CODEC_ID_VP8,  AV_CODEC_ID_VP9,  AV_CODEC_ID_AV1};
  return is_intra_only(codec) || std::ranges::find(kKnown, codec) != kKnown.end();
}

Bitstream::Bitstream(const AVCodecParameters& codec) : codec_(codec.codec_id) {
  const Bytes extra(codec.extradata, static_cast<size_t>(codec.extradata_size));
  if (codec_ == AV_CODEC_ID_MPEG4) mpeg4_.inspect(extra);
  if (codec_ == AV_CODEC_ID_H264 && extra.size() > 4 && extra[0] == 1) length_bytes_ = (extra[4] & 3) + 1;
  if (codec_ == AV_CODEC_ID_HEVC && extra.size() > 22 && (extra[0] != 0 || extra[1] != 0 || extra[2] > 1)) {
    read_hevc_configuration(extra);
  } else if (codec_ == AV_CODEC_ID_HEVC) {
    inspect_hevc(extra);
  }
}

PacketTraits Bitstream::inspect(Bytes data) {
  if (data.empty()) return {.hidden = true};
  switch (codec_) {
    case AV_CODEC_ID_H264:
      return inspect_h264(data);
    case AV_CODEC_ID_HEVC:
      return inspect_hevc(data);
    case AV_CODEC_ID_MPEG2VIDEO:
      return inspect_mpeg2(data);
    case AV_CODEC_ID_VP8:
      return inspect_vp8(data);
    case AV_CODEC_ID_VP9:
      return inspect_vp9(data);
    case AV_CODEC_ID_AV1:
      return av1_.inspect(data);
    case AV_CODEC_ID_MPEG4:
      return mpeg4_.inspect(data);
    default:
      return {.entry = is_intra_only(codec_)};
  }
}

// With start codes a unit runs on to the end of the packet: finding its true end would mean reading all of a
// picture, of which only the first bytes matter.
Bytes Bitstream::next_unit(Bytes& rest) const {
  if (length_bytes_ > 0) return take(rest, take_number(rest, length_bytes_));
  take(rest, bytes_before_start_code(rest) + kStartCode.size());
  return rest;
}

// ISO 14496-15, HEVCDecoderConfigurationRecord.
void Bitstream::read_hevc_configuration(Bytes record) {
  take(record, 21);
  length_bytes_ = (take_number(record, 1) & 3) + 1;
  for (size_t arrays = take_number(record, 1); arrays > 0; --arrays) {
    take(record, 1);
    for (size_t units = take_number(record, 2); units > 0; --units) {
      note_hevc_header(take(record, take_number(record, 2)));
    }
  }
}

void Bitstream::note_hevc_header(Bytes unit) {
  constexpr int kSequenceParameters = 33;
  if (unit.size() > 2 && unit[0] >> 1 == kSequenceParameters) {
    top_temporal_layer_ = std::max(top_temporal_layer_, unit[2] >> 1 & 7);
  }
}

PacketTraits Bitstream::inspect_h264(Bytes data) const {
  enum : uint8_t { kSlice = 1, kIdrSlice = 5, kSei = 6, kSequenceParameters = 7, kPictureParameters = 8 };
  PacketTraits traits;
  bool recovers = false;
  while (!data.empty()) {
    const Bytes unit = next_unit(data);
    if (unit.size() < 2) continue;
    const int type = unit[0] & 31;
    if (type == kSequenceParameters || type == kPictureParameters) traits.parameter_sets = true;
    if (type == kSei && promises_exact_recovery(unit)) recovers = true;
    if (type < kSlice || type > kIdrSlice) continue;
    traits.entry = type == kIdrSlice || recovers;
    traits.noisy_entry = type != kIdrSlice && recovers;
    traits.disposable = (unit[0] & 0x60) == 0;
    traits.bidirectional = starts_b_slice(unit[1]);
    break;
  }
  return traits;
}

// H.265 table 7-1. A "non-reference" picture may still serve higher temporal layers.
PacketTraits Bitstream::inspect_hevc(Bytes data) {
  PacketTraits traits;
  while (!data.empty()) {
    const Bytes unit = next_unit(data);
    if (unit.size() < 2) continue;
    note_hevc_header(unit);
    const int type = unit[0] >> 1;
    if (type >= 32 && type <= 34) traits.parameter_sets = true;
    if (type >= 32) continue;
    traits.entry = type >= 16 && type <= 21;
    traits.leading = type == 8 || type == 9;
    traits.disposable = type <= 8 && type % 2 == 0 && (unit[1] & 7) - 1 == top_temporal_layer_;
    break;
  }
  return traits;
}

// H.262 6.2.3. A sequence header resets the quantiser matrices, which otherwise carry over.
PacketTraits Bitstream::inspect_mpeg2(Bytes data) const {
  enum : uint8_t { kPicture = 0, kSequenceHeader = 0xb3, kIntra = 1, kBidirectional = 3 };
  bool has_sequence_header = false;
  while (!data.empty()) {
    const Bytes unit = next_unit(data);
    if (unit.size() < 3) continue;
    if (unit[0] == kSequenceHeader) has_sequence_header = true;
    if (unit[0] != kPicture) continue;
    const int type = unit[2] >> 3 & 7;
    return {.entry = has_sequence_header && type == kIntra,
            .disposable = type == kBidirectional,
            .bidirectional = type == kBidirectional,
            .parameter_sets = has_sequence_header};
  }
  return {};
}

}  // namespace shmt::video
