#include "features/audio/framing.hpp"

extern "C" {
#include <libavutil/crc.h>
#include <libavutil/intreadwrite.h>
}

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>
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

// Walks the pages, as RFC 3533 lays them out. libsndfile reads only one stream of a chain, gives up at a
// broken page, and in release 1.2 leaks memory on a broken header: such files are left to FFmpeg.
Framing check_ogg(FileBytes& file) {
  constexpr int kHeader = 27;
  constexpr int kFirstPage = 2;
  constexpr int kLastPage = 4;
  std::vector<uint8_t> page(kHeader + 255 + 255 * 255);
  std::map<uint32_t, uint32_t> next_page_numbers;  // by stream
  int streams = 0;
  bool has_sound = false;
  bool ended = false;
  Framing framing;
  for (int64_t offset = 0; file.read(offset, page.data(), kHeader + 255) >= kHeader;) {
    const bool is_page = std::memcmp(page.data(), "OggS", 4) == 0;
    if (!is_page && ended && !has_unread_sound(file, offset)) break;
    const uint8_t* segments = page.data() + kHeader;
    const int size = std::accumulate(segments, segments + page[26], kHeader + page[26]);
    if (file.read(offset, page.data(), size) < size && is_page) break;

    const bool is_first = (page[5] & kFirstPage) != 0;
    const uint32_t number = AV_RL32(&page[18]);
    const uint32_t expected = std::exchange(next_page_numbers[AV_RL32(&page[14])], number + 1);
    const uint32_t checksum = AV_RB32(&page[22]);  // av_crc gives this polynomial's result byte-swapped
    AV_WL32(&page[22], 0);
    if (!is_page || (number != expected && !is_first) ||
        av_crc(av_crc_get_table(AV_CRC_32_IEEE), 0, page.data(), size) != checksum) {
      framing.damage = text("an Ogg page at byte {} is corrupt or missing", offset);
      return framing;
    }
    streams += is_first ? 1 : 0;
    has_sound = has_sound || static_cast<int64_t>(AV_RL64(&page[6])) > 0;
    ended = (page[5] & kLastPage) != 0;
    offset += size;
  }
  framing.suits_sndfile = streams == 1 && has_sound;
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

bool starts_chunk(FileBytes& file, int64_t offset) {
  std::array<unsigned char, 8> header{};
  offset += offset % 2;  // chunks are padded to even sizes
  file.read(offset, header.data(), header.size());
  return std::all_of(&header[0], &header[4], [](unsigned char byte) { return byte >= ' ' && byte <= '~'; }) &&
         std::min(AV_RL32(&header[4]), AV_RB32(&header[4])) <= file.size() - offset;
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
