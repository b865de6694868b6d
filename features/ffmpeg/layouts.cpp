#include "features/ffmpeg/layouts.hpp"

extern "C" {
#include <libavutil/intreadwrite.h>
}

#include <algorithm>
#include <array>
#include <string_view>

namespace shmt::ffmpeg {
namespace {

// Null for a broadcast, in which they hold no sizes.
const char* asf_properties(const FileBytes& file) {
  constexpr std::string_view kGuidStart = "\xa1\xdc\xab\x8c\x47\xa9\xcf\x11";
  constexpr size_t kBytes = 104;
  const std::string_view head = file.head();
  const size_t at = head.find(kGuidStart);
  return at != head.npos && at + kBytes <= head.size() && (head[at + 88] & 1) == 0 ? &head[at] : nullptr;
}

int64_t unless_placeholder(uint64_t size) { return size >> 62 != 0 ? 0 : static_cast<int64_t>(size); }

// -1 past the end.
int byte_at(FileBytes& file, int64_t offset) {
  uint8_t byte = 0;
  return file.read(offset, &byte, 1) == 1 ? byte : -1;
}

bool starts_zeros(FileBytes& file, int64_t offset) {
  std::array<char, 32> bytes{};
  return file.read(offset, bytes.data(), bytes.size()) == std::ssize(bytes) && bytes == decltype(bytes){};
}

int gif_palette_bytes(int flags) { return flags >= 0x80 ? 3 << ((flags & 7) + 1) : 0; }

}  // namespace

int64_t stated_asf_size(const FileBytes& file) {
  const char* properties = asf_properties(file);
  return properties != nullptr ? unless_placeholder(AV_RL64(properties + 40)) : 0;
}

int64_t stated_w64_size(const FileBytes& file) {
  const std::string_view head = file.head();
  return head.size() >= 24 ? unless_placeholder(AV_RL64(&head[16])) : 0;
}

int64_t end_of_nut(FileBytes& file) {
  constexpr std::string_view kIndex = "NX\xdd\x67\x2f\x23\xe6\x4e";
  constexpr std::string_view kSyncpoint = "NK\xe4\xad\xee\xca\x45\x69";
  constexpr int64_t kSearchedBytes = 1 << 20;
  const auto index = file.find(kIndex, std::max<int64_t>(file.size() - kSearchedBytes, 0));
  if (!index || file.find(kSyncpoint, *index)) return file.size();
  int64_t at = *index + std::ssize(kIndex), length = 0;
  for (int byte = 0x80; byte >= 0x80 && length < kSearchedBytes;) {
    byte = byte_at(file, at++);
    length = length << 7 | (byte & 0x7f);
  }
  const int header_checksum = length > 4096 ? 4 : 0;
  return std::min(at + header_checksum + length, file.size());
}

// The packets have one size, and start with fields that cannot all be zero. Nearly all files have error
// correction flags there, which are the same in each.
std::optional<std::string> find_lost_asf_packets(FileBytes& file) {
  constexpr int64_t kDataHeaderBytes = 50, kLeastPacketBytes = 100;
  const char* properties = asf_properties(file);
  if (properties == nullptr) return std::nullopt;
  const int64_t stated = unless_placeholder(AV_RL64(properties + 56));
  const int64_t size = AV_RL32(properties + 92);
  if (size < kLeastPacketBytes || size != AV_RL32(properties + 96)) return std::nullopt;
  const int64_t first = unless_placeholder(AV_RL64(&file.head()[16])) + kDataHeaderBytes;
  constexpr int kErrorCorrection = 0x82;
  const bool has_flags = byte_at(file, first) == kErrorCorrection;
  int64_t lost = 0;
  for (int64_t packet = 0; packet < std::min(stated, (file.size() - first) / size); ++packet) {
    const int64_t at = first + packet * size;
    if (has_flags ? byte_at(file, at) != kErrorCorrection : starts_zeros(file, at)) ++lost;
  }
  if (lost == 0) return std::nullopt;
  return text("{} of its {} packets are lost", lost, stated);
}

bool apng_breaks_off(FileBytes& file) {
  constexpr int64_t kSignatureBytes = 8, kFramingBytes = 12;
  int64_t frames_to_come = 0;
  bool awaits_pixels = false;
  std::array<char, kFramingBytes> chunk{};  // its length, its type and its first number
  for (int64_t at = kSignatureBytes; file.read(at, chunk.data(), kFramingBytes) == kFramingBytes;) {
    const std::string_view type(&chunk[4], 4);
    if (type == "IEND") return false;
    at += kFramingBytes + AV_RB32(chunk.data());
    if (type == "acTL") frames_to_come = AV_RB32(&chunk[8]);
    if (type == "fcTL") --frames_to_come;
    if (type == "fcTL" || type == "IDAT" || type == "fdAT")
      awaits_pixels = type == "fcTL" || at > file.size();
  }
  return frames_to_come > 0 || awaits_pixels;
}

bool gif_breaks_off(FileBytes& file) {
  constexpr int kExtension = '!', kImage = ',', kTrailer = ';';
  constexpr int kStrayBytes = 16;
  const bool has_trailer = byte_at(file, file.size() - 2) == 0 && byte_at(file, file.size() - 1) == kTrailer;
  for (int64_t at = 13 + gif_palette_bytes(byte_at(file, 10));;) {
    const int kind = byte_at(file, at);
    if (kind == kTrailer) return false;
    if (kind != kExtension && kind != kImage)
      return has_trailer ? file.size() - at > kStrayBytes : starts_zeros(file, at);
    at += kind == kImage ? 11 + gif_palette_bytes(byte_at(file, at + 9)) : 2;
    for (int length = 1; length > 0; at += length + 1) {
      length = byte_at(file, at);
      if (length < 0) return at != file.size();  // which may lack only the last terminator
    }
  }
}

}  // namespace shmt::ffmpeg
