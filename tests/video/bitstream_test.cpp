#include "features/video/headers/bitstream.hpp"

#include <doctest/doctest.h>

#include <random>
#include <vector>

using namespace shmt;
using namespace shmt::video;

namespace {

using Data = std::vector<uint8_t>;

PacketTraits inspect(AVCodecID codec, Data data, Data extradata = {}) {
  AVCodecParameters parameters{};
  parameters.codec_id = codec;
  parameters.extradata = extradata.data();
  parameters.extradata_size = static_cast<int>(extradata.size());
  AVPacket packet{};
  packet.data = data.data();
  packet.size = static_cast<int>(data.size());
  return Bitstream(parameters).inspect(packet);
}

}  // namespace

TEST_CASE("an H.264 recovery point is an entry only if it is exact at once") {
  const auto after_recovery_point = [](uint8_t first_byte) {
    // The message before it holds an escaped byte.
    return inspect(AV_CODEC_ID_H264,
                   {0, 0, 1, 6, 5, 3, 0, 0, 3, 1, 6, 1, first_byte, 0x80, 0, 0, 1, 0x41, 0x88});
  };
  CHECK(after_recovery_point(0b1'1'0'00'100).entry);
  CHECK_FALSE(after_recovery_point(0b1'0'0'00'100).entry);
  CHECK_FALSE(after_recovery_point(0b010'1'0'00'1).entry);
  CHECK_FALSE(inspect(AV_CODEC_ID_H264, {0, 0, 1, 0x41, 0x88}).entry);
}

TEST_CASE("an HEVC picture is disposable only in the top temporal layer") {
  const Data two_layers{0, 0, 1, 33 << 1, 1, 0b0000'001'0};
  CHECK(inspect(AV_CODEC_ID_HEVC, {0, 0, 1, 0, 2, 0x80}, two_layers).disposable);
  CHECK_FALSE(inspect(AV_CODEC_ID_HEVC, {0, 0, 1, 0, 1, 0x80}, two_layers).disposable);
  CHECK_FALSE(inspect(AV_CODEC_ID_HEVC, {0, 0, 1, 1 << 1, 2, 0x80}, two_layers).disposable);
  CHECK_FALSE(inspect(AV_CODEC_ID_HEVC, {0, 0, 1, 0, 1, 0x80}).disposable);
}

// Under AddressSanitizer this also shows that no length leads past the end.
TEST_CASE("arbitrary bytes are never both an entry and hidden") {
  std::mt19937 random(1);
  const auto junk = [&] {
    Data data(random() % 40);
    for (uint8_t& byte : data) byte = static_cast<uint8_t>(random() % 2 == 0 ? random() % 2 : random());
    return data;
  };
  for (const AVCodecID codec : {AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MPEG4,
                                AV_CODEC_ID_VP8, AV_CODEC_ID_VP9, AV_CODEC_ID_AV1}) {
    int contradictions = 0;
    for (int round = 0; round < 5000; ++round) {
      const PacketTraits traits = inspect(codec, junk(), junk());
      contradictions += traits.entry && traits.hidden ? 1 : 0;
    }
    CHECK(contradictions == 0);
  }
}
