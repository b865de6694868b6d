// AVI stores no presentation times. For the two codecs that reorder pictures in it, this reads the order from
// the pictures themselves.
#pragma once

#include <optional>

#include "features/video/headers/bitstream.hpp"
#include "features/video/scan/source.hpp"
#include "libshm/base/owned.hpp"

namespace shmt::video {

// What the decoder works on when it is sent one packet.
struct CodedPicture {
  PacketTraits traits;
  int64_t pts = AV_NOPTS_VALUE;  // or, from AviOrder, a number that sorts as that would
  int64_t offset = 0;            // in the file
  int size = 0;
};

class AviOrder {
 public:
  static bool is_needed(Source& source);

  explicit AviOrder(Source& source);

  // Takes every packet in turn. A picture whose place is in doubt gets no pts.
  CodedPicture place(const AVPacket& packet, Bitstream& bitstream);

 private:
  bool is_whole_chunk(const AVPacket& packet) const;
  int64_t place_h264(const AVPacket& packet, const PacketTraits& traits);
  std::optional<CodedPicture> unpack_mpeg4(const AVPacket& packet, CodedPicture first, Bitstream& bitstream);
  int64_t place_mpeg4(const PacketTraits& traits);

  int fd_;
  Owned<AVCodecParserContext, av_parser_close> parser_;  // for H.264
  ffmpeg::Decoder parser_context_;
  int64_t periods_ = 0;                  // IDR pictures of H.264; reference pictures of MPEG-4
  int64_t b_pictures_ = 0;               // since the last of those
  std::optional<CodedPicture> waiting_;  // a B-picture that came a packet early
};

}  // namespace shmt::video
