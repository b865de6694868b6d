#include "features/video/scan/avi_order.hpp"

extern "C" {
#include <libavutil/intreadwrite.h>
}

#include <unistd.h>

#include <utility>

#include "features/ffmpeg/error_log.hpp"

namespace shmt::video {
namespace {

constexpr int64_t kPeriod = int64_t{1} << 33;  // more than the pictures of one period can span

}  // namespace

bool AviOrder::is_needed(Source& source) {
  const AVCodecID codec = source.stream().codecpar->codec_id;
  return source.is_avi() && (codec == AV_CODEC_ID_H264 || codec == AV_CODEC_ID_MPEG4);
}

AviOrder::AviOrder(Source& source) : fd_(source.fd()) {
  const AVCodecParameters& codec = *source.stream().codecpar;
  if (codec.codec_id != AV_CODEC_ID_H264) return;
  parser_.reset(ffmpeg::allocated(av_parser_init(codec.codec_id)));
  parser_->flags |= PARSER_FLAG_COMPLETE_FRAMES;
  parser_context_.reset(ffmpeg::allocated(avcodec_alloc_context3(nullptr)));
  if (avcodec_parameters_to_context(parser_context_.get(), &codec) < 0) throw std::bad_alloc();
}

CodedPicture AviOrder::place(const AVPacket& packet, Bitstream& bitstream) {
  CodedPicture picture{bitstream.inspect(packet), AV_NOPTS_VALUE, packet.pos, packet.size};
  if (!is_whole_chunk(packet)) return picture;
  if (parser_) {
    picture.pts = place_h264(packet, picture.traits);
  } else if (const std::optional<CodedPicture> unpacked = unpack_mpeg4(packet, picture, bitstream)) {
    picture = *unpacked;
    picture.pts = place_mpeg4(picture.traits);
  }
  return picture;
}

// Whether the packet lies in the file as it is, so that it can be fetched from there.
bool AviOrder::is_whole_chunk(const AVPacket& packet) const {
  std::array<uint8_t, 4> size{};
  return pread(fd_, size.data(), size.size(), packet.pos - 4) == 4 &&
         std::cmp_equal(AV_RL32(size.data()), packet.size);
}

// By the picture order count, which starts anew at each IDR picture.
int64_t AviOrder::place_h264(const AVPacket& packet, const PacketTraits& traits) {
  const ffmpeg::ErrorLog log;
  uint8_t* parsed = nullptr;
  int parsed_size = 0;
  av_parser_parse2(parser_.get(), parser_context_.get(), &parsed, &parsed_size, packet.data, packet.size,
                   AV_NOPTS_VALUE, AV_NOPTS_VALUE, packet.pos);
  if (log.first() || parser_->picture_structure != AV_PICTURE_STRUCTURE_FRAME) return AV_NOPTS_VALUE;
  if (traits.entry && !traits.noisy_entry) ++periods_;
  return periods_ * kPeriod + parser_->output_picture_number;
}

// A "packed" stream puts the first B-picture into the packet of the reference before it. Each later one then
// comes a packet early too, until a picture that is not coded fills the gap.
std::optional<CodedPicture> AviOrder::unpack_mpeg4(const AVPacket& packet, CodedPicture first,
                                                   Bitstream& bitstream) {
  const auto second_offset = static_cast<int>(std::exchange(first.traits.packed_offset, 0));
  if (std::optional<CodedPicture> due = std::exchange(waiting_, std::nullopt)) {
    if (second_offset > 0 || !(first.traits.bidirectional || first.traits.hidden)) return std::nullopt;
    if (first.traits.bidirectional) waiting_ = first;
    return due;
  }
  if (second_offset == 0) return first;
  const int second_size = packet.size - second_offset;
  const PacketTraits second =
      bitstream.inspect({packet.data + second_offset, static_cast<size_t>(second_size)});
  if (!second.bidirectional || second.packed_offset > 0) return std::nullopt;
  waiting_ = {second, AV_NOPTS_VALUE, packet.pos + second_offset, second_size};
  first.size = second_offset;
  return first;
}

// A reference picture is shown after the B-pictures that follow it.
int64_t AviOrder::place_mpeg4(const PacketTraits& traits) {
  if (traits.hidden) return 0;
  if (traits.bidirectional) return (periods_ - 1) * kPeriod + ++b_pictures_;
  b_pictures_ = 0;
  return ++periods_ * kPeriod;
}

}  // namespace shmt::video
