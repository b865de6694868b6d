#include "libshm/client/transparency.hpp"

#include <cstddef>
#include <nlohmann/json.hpp>

#include "libshm/base/json.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/packed_media.hpp"

namespace shmt {

bool may_be_transparent(int fd, uint64_t offset) {
  std::array<char, 4096> start{};
  read_at(fd, std::as_writable_bytes(std::span(start)), offset);
  const std::string_view head(start.data(), start.size());
  const auto byte = [&](size_t at) { return static_cast<uint8_t>(head[at]); };
  if (head.starts_with({PackedPixels::kMagic.data(), PackedPixels::kMagic.size()}))
    return byte(offsetof(PackedPixels, channels)) % 2 == 0;
  if (head.starts_with("\x89PNG")) {
    constexpr uint8_t kAlphaInColourType = 4;
    return (byte(25) & kAlphaInColourType) != 0 || head.find("tRNS") != std::string_view::npos ||
           head.find("IDAT") == std::string_view::npos;
  }
  constexpr uint8_t kBmpHeaderWithAlpha = 56;
  if (head.starts_with("BM")) return byte(14) >= kBmpHeaderWithAlpha;
  return !head.starts_with("\xff\xd8\xff") && !head.substr(8).starts_with("WEBPVP8 ");
}

bool may_have_outdated_results(int fd, uint64_t offset) {
  std::array<char, 64> start{};
  read_at(fd, std::as_writable_bytes(std::span(start)), offset);
  const std::string_view head(start.data(), start.size());
  if (head.starts_with("\x89PNG")) return head[24] == 16 && head[25] == 0;
  if (head.starts_with("II") || head.starts_with("MM")) return true;
  return head.substr(4).starts_with("ftyp") && head.find("avi") != std::string_view::npos;
}

bool asks_for_white(std::string_view recipe) {
  const nlohmann::json options = try_parse_json(recipe);
  return !options.contains("background") || options["background"] == "white";
}

}  // namespace shmt
