#include "features/ffmpeg/mp3.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

namespace shmt::ffmpeg {
namespace {

// Layer III's header, by ISO/IEC 11172-3 and 13818-3.
bool is_whole_mp3_frame(const AVPacket& packet) {
  constexpr std::array<int, 16> kMpeg1Kilobits{0,   32,  40,  48,  56,  64,  80, 96,
                                               112, 128, 160, 192, 224, 256, 320};
  constexpr std::array<int, 16> kMpeg2Kilobits{0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160};
  constexpr std::array<int, 4> kRates{44100, 48000, 32000, 0};
  constexpr std::array<int, 4> kRateDivisors{4, 1, 2, 1};  // by version
  const uint8_t* header = packet.data;
  if (packet.size < 4 || header[0] != 0xff || (header[1] & 0xe6) != 0xe2) return false;
  const int version = header[1] >> 3 & 3;
  const bool is_mpeg1 = version == 3;
  const int rate = kRates[header[2] >> 2 & 3] / kRateDivisors[version];
  const int kilobits = (is_mpeg1 ? kMpeg1Kilobits : kMpeg2Kilobits)[header[2] >> 4];
  const int padding = header[2] >> 1 & 1;
  return rate > 0 && packet.size >= (is_mpeg1 ? 144'000 : 72'000) * kilobits / rate + padding;
}

}  // namespace

bool starts_with_tag(const AVPacket& packet) {
  const std::string_view bytes(reinterpret_cast<const char*>(packet.data), packet.size);
  return std::ranges::any_of(std::array{"ID3", "TAG", "APETAGEX", "LYRICSBEGIN"},
                             [&](const char* tag) { return bytes.starts_with(tag); });
}

int64_t id3_tag_size(std::span<const uint8_t> bytes) {
  constexpr int64_t kHeader = 10;
  if (std::ssize(bytes) < kHeader || std::memcmp(bytes.data(), "ID3", 3) != 0) return 0;
  int64_t size = 0;
  for (const uint8_t byte : bytes.subspan(6, 4)) size = size << 7 | (byte & 0x7f);
  const bool has_footer = (bytes[5] & 0x10) != 0;
  return size + kHeader * (has_footer ? 2 : 1);
}

int64_t end_of_id3_tags(FileBytes& file) {
  constexpr int kMaxTags = 16;
  std::array<uint8_t, 10> header{};
  int64_t end = 0;
  for (int tags = 0; tags < kMaxTags; ++tags) {
    const int64_t got = file.read(end, header.data(), header.size());
    const int64_t size = id3_tag_size(std::span(header).first(got));
    if (size == 0) break;
    end += size;
  }
  return end;
}

void Mp3End::add(const AVPacket& packet) {
  is_last_a_tag_ = starts_with_tag(packet);
  if (is_whole_mp3_frame(packet)) {
    frame_bytes_ += packet.size;
    rest_bytes_ = 0;
    is_rest_a_frame_ = false;
    return;
  }
  if (rest_bytes_ == 0) is_rest_a_frame_ = packet.size > 0 && packet.data[0] == 0xff;
  rest_bytes_ += packet.size;
}

bool Mp3End::is_whole(double missing) const {
  return is_last_a_tag_ || (!is_rest_a_frame_ && static_cast<double>(rest_bytes_) <
                                                     missing * static_cast<double>(frame_bytes_) / 2);
}

}  // namespace shmt::ffmpeg
