#include "features/audio/framing.hpp"

extern "C" {
#include <libavutil/intreadwrite.h>
}

#include <algorithm>
#include <numeric>
#include <vector>

#include "features/ffmpeg/mp3.hpp"
#include "features/ffmpeg/ogg_pages.hpp"

namespace shmt::audio {
namespace {

// A writer to a pipe cannot go back, and leaves a size near the top of the signed or the unsigned range.
bool is_placeholder(uint64_t size) {
  constexpr uint64_t kNear = 32 << 20;
  const uint64_t below_2g = size & INT32_MAX;
  return size >> 32 == 0 ? below_2g > INT32_MAX - kNear || below_2g < 64 : size >> 62 != 0;
}

// Of a WAV or AIFF file that is shorter than it says. It may lack only tags, or its last partial frame.
std::optional<std::string> describe_missing_sound(FileBytes& file) {
  constexpr int64_t kLastFrameBytes = 1024;
  constexpr int kMaxChunks = 1000;
  const std::string_view head = file.head();
  const bool is_big_endian = head.starts_with("RIFX") || head.starts_with("FORM");
  std::array<char, 8> header{};
  int64_t offset = 12;
  for (int chunk = 0; chunk < kMaxChunks && file.read(offset, header.data(), 8) == 8; ++chunk) {
    offset += 8;
    uint64_t size = is_big_endian ? AV_RB32(&header[4]) : AV_RL32(&header[4]);
    if (const std::string_view name(header.data(), 4); name != "data" && name != "SSND") {
      offset += static_cast<int64_t>(size + size % 2);
      continue;
    }
    if (head.starts_with("RF64")) size = AV_RL64(&head[28]);
    const int64_t missing = is_placeholder(size) ? 0 : static_cast<int64_t>(size) - (file.size() - offset);
    if (missing <= kLastFrameBytes) return std::nullopt;
    return text("it ends early, and lacks {:.3g}% of its sound ({} of {} bytes)",
                100 * static_cast<double>(missing) / static_cast<double>(size), missing, size);
  }
  return "it ends early, before its sound";
}

// For containers that begin with their own length. `stated` counts the bytes that follow the first 8.
Framing check_length(FileBytes& file, uint64_t stated) {
  Framing framing;
  framing.suits_sndfile = true;
  if (is_placeholder(stated)) return framing;
  const auto end = static_cast<int64_t>(stated) + 8;
  std::array<char, 5> next{};  // the first may be padding
  file.read(end, next.data(), next.size());
  if (end > file.size()) {
    framing.bad_end = describe_missing_sound(file);
  } else if (std::string_view(next.data(), next.size()).find(file.head().substr(0, 4)) !=
             std::string_view::npos) {
    framing.bad_end = text("{} bytes follow that are another file, and are not read", file.size() - end);
  }
  return framing;
}

// libsndfile reads only one stream of a chain, gives up at a broken page, and in release 1.2 leaks memory on
// a broken header: such files are left to FFmpeg.
Framing check_ogg(FileBytes& file) {
  const ffmpeg::OggPages pages = ffmpeg::walk_ogg_pages(file);
  return {.suits_sndfile = pages.is_plain,
          .damage = pages.hole,
          .bad_end = pages.cut,
          .untidy = pages.ragged_end};
}

Framing inspect_untagged(FileBytes& file) {
  const std::string_view head = file.head();
  if (head.size() < 36) return {};
  const std::string_view magic = head.substr(0, 4);
  const std::string_view form = head.substr(8, 4);
  if (magic == "RIFF" && form == "WAVE") return check_length(file, AV_RL32(&head[4]));
  if (magic == "RIFX" && form == "WAVE") return check_length(file, AV_RB32(&head[4]));
  if (magic == "RF64" && form == "WAVE") return check_length(file, AV_RL64(&head[20]));
  if (magic == "FORM" && form.starts_with("AIF")) return check_length(file, AV_RB32(&head[4]));
  if (magic == "OggS") return check_ogg(file);
  if (magic == "fLaC") return {.suits_sndfile = true, .flac_block = AV_RB16(&head[10])};
  return {};
}

}  // namespace

Framing inspect_framing(FileBytes& file) {
  const int64_t tags = ffmpeg::end_of_id3_tags(file);
  if (tags == 0) return inspect_untagged(file);
  FileBytes rest = file.from(tags);  // which is left to FFmpeg
  return {.bad_end = inspect_untagged(rest).bad_end};
}

bool starts_chunk_or_tag(FileBytes& file, int64_t offset) {
  std::array<char, 9> bytes{};
  file.read(offset, bytes.data(), bytes.size());
  const char* header = &bytes[offset % 2];  // chunks are padded to even sizes
  if (std::all_of(header, header + 4, [](char byte) { return byte >= ' ' && byte <= '~'; }) &&
      std::min(AV_RL32(header + 4), AV_RB32(header + 4)) <= file.size() - offset)
    return true;
  const std::string_view start(bytes.data(), bytes.size());
  return std::ranges::any_of(std::array{"ID3", "id3 ", "TAG", "LIST"},
                             [&](const char* tag) { return start.find(tag) != std::string_view::npos; });
}

// The highest byte of a sample has either sign, and favours a few values. Text and padding have one sign, and
// compressed data favours none.
bool looks_like_samples(FileBytes& file, int64_t offset, int sample_bytes) {
  constexpr int kSamples = 512;
  constexpr int kLeastPairs = kSamples * kSamples / 100;  // of equal bytes; random ones have 1 in 170
  constexpr int kPlaces = 8;
  std::vector<uint8_t> bytes(static_cast<size_t>(kSamples) * sample_bytes);
  for (int place = 0; place < kPlaces; ++place) {
    const int64_t at = offset + (file.size() - offset) / kPlaces * place;
    if (file.read(at, bytes.data(), std::ssize(bytes)) < std::ssize(bytes)) break;
    for (int lane = 0; lane < sample_bytes; ++lane) {
      std::array<int, 256> counts{};
      for (size_t i = lane; i < bytes.size(); i += sample_bytes) ++counts[bytes[i]];
      const int negative = std::accumulate(counts.begin() + 128, counts.end(), 0);
      if (std::min(negative, kSamples - negative) > kSamples / 4 &&
          std::inner_product(counts.begin(), counts.end(), counts.begin(), 0) > kLeastPairs)
        return true;
    }
  }
  return false;
}

}  // namespace shmt::audio
