#include "daemon/media/audio/framing.hpp"

extern "C" {
#include <libavutil/crc.h>
#include <libavutil/intreadwrite.h>
}

#include <algorithm>
#include <numeric>
#include <vector>

namespace shmt::audio {
namespace {

// A writer to a pipe cannot go back, and leaves a size near the top of the signed or the unsigned range.
bool is_placeholder(uint64_t size) {
  constexpr uint64_t kNear = 32 << 20;
  const uint64_t below_2g = size & INT32_MAX;
  return size >> 32 == 0 ? below_2g > INT32_MAX - kNear || below_2g < 64 : size >> 62 != 0;
}

// For containers that begin with their own length. `stated` counts the bytes that follow `base`.
Framing check_length(FileBytes& file, uint64_t stated, int base) {
  Framing framing;
  framing.suits_sndfile = true;
  if (is_placeholder(stated)) return framing;
  const auto end = static_cast<int64_t>(stated) + base;
  if (end > file.size() + 8) {  // some writers count the first 8 bytes too
    framing.bad_end = text("it ends early, after {} of {} bytes", file.size(), end);
  } else if (has_unread_sound(file, end)) {
    framing.bad_end = text("{} bytes follow the end that its header states", file.size() - end);
  }
  return framing;
}

// Walks the pages, as RFC 3533 lays them out.
Framing check_ogg(FileBytes& file) {
  constexpr int kHeader = 27;
  constexpr int kFirstPage = 2;
  constexpr int kLastPage = 4;
  std::vector<uint8_t> page(kHeader + 255 + 255 * 255);
  Framing framing;
  bool ended = false;
  uint32_t next_number = 0;
  for (int64_t offset = 0; file.read(offset, page.data(), kHeader + 255) >= kHeader;) {
    // libsndfile gives up where it loses the pages, and reads only one stream of a chain. FFmpeg goes on.
    if (std::memcmp(page.data(), "OggS", 4) != 0) {
      if (ended && !has_unread_sound(file, offset)) break;
      return framing;
    }
    if (offset > 0 && (page[5] & kFirstPage) != 0) return framing;

    const uint8_t* segments = page.data() + kHeader;
    const int size = std::accumulate(segments, segments + page[26], kHeader + page[26]);
    if (file.read(offset, page.data(), size) < size) break;
    const uint32_t number = AV_RL32(&page[18]);
    const uint32_t checksum = AV_RB32(&page[22]);  // av_crc gives this polynomial's result byte-swapped
    AV_WL32(&page[22], 0);
    const bool intact = av_crc(av_crc_get_table(AV_CRC_32_IEEE), 0, page.data(), size) == checksum;
    if (!framing.damage && (!intact || (offset > 0 && number != next_number))) {
      framing.damage = text("an Ogg page at byte {} is corrupt or missing", offset);
    }
    next_number = number + 1;
    ended = (page[5] & kLastPage) != 0;
    offset += size;
  }
  framing.suits_sndfile = true;
  if (!ended) framing.bad_end = "it ends early, before its last Ogg page";
  return framing;
}

}  // namespace

Framing inspect_framing(FileBytes& file) {
  const std::string_view head = file.head();
  if (head.size() < 32) return {};
  const std::string_view magic = head.substr(0, 4);
  const std::string_view form = head.substr(8, 4);
  if (magic == "RIFF" && form == "WAVE") return check_length(file, AV_RL32(&head[4]), 8);
  if (magic == "RIFX" && form == "WAVE") return check_length(file, AV_RB32(&head[4]), 8);
  if (magic == "RF64" && form == "WAVE") return check_length(file, AV_RL64(&head[20]), 8);
  if (magic == "FORM" && form.starts_with("AIF")) return check_length(file, AV_RB32(&head[4]), 8);
  if (magic == "OggS") return check_ogg(file);
  Framing framing;
  framing.suits_sndfile = magic == "fLaC";
  return framing;
}

bool has_unread_sound(FileBytes& file, int64_t offset) {
  std::array<char, 256> bytes{};
  if (file.size() - offset <= std::ssize(bytes)) return false;
  file.read(offset, bytes.data(), bytes.size());
  const std::string_view start(bytes.data(), 9);  // a tag may follow a byte of padding
  return std::ranges::none_of(std::array{"ID3", "id3 ", "TAG", "LIST"},
                              [&](const char* tag) { return start.find(tag) != std::string_view::npos; });
}

}  // namespace shmt::audio
