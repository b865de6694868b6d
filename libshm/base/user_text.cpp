#include "libshm/base/user_text.hpp"

#include <array>
#include <boost/locale/utf.hpp>
#include <charconv>
#include <cmath>

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt {
namespace {

namespace utf = boost::locale::utf;
using Utf8 = utf::utf_traits<char>;

bool steers_terminal(utf::code_point code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

std::string escape(std::string_view bytes, std::string_view also) {
  std::string result;
  for (const char* at = bytes.begin(); at != bytes.end();) {
    const char* next = at;
    const utf::code_point code = Utf8::decode(next, bytes.end());
    if (!utf::is_valid_codepoint(code)) {
      result += text("\\x{:02x}", static_cast<unsigned char>(*at));
      next = at + 1;
    } else if (code == '\n') {
      result += "\\n";
    } else if (steers_terminal(code)) {
      result += code < 0x80 ? text("\\x{:02x}", code) : text("\\u{:04x}", code);
    } else {
      if (also.find(*at) != std::string_view::npos) result += '\\';
      result.append(at, next);
    }
    at = next;
  }
  return result;
}

std::string escape_ends(std::string_view bytes, size_t head_bytes, size_t tail_bytes, std::string_view also) {
  constexpr std::string_view kGap = "...";
  if (bytes.size() <= head_bytes + kGap.size() + tail_bytes) return escape(bytes, also);
  size_t head_end = head_bytes, tail_start = bytes.size() - tail_bytes;
  while (head_end > 0 && Utf8::is_trail(bytes[head_end])) --head_end;
  while (tail_start < bytes.size() && Utf8::is_trail(bytes[tail_start])) ++tail_start;
  return text("{}{}{}", escape(bytes.substr(0, head_end), also), kGap,
              escape(bytes.substr(tail_start), also));
}

}  // namespace

bool is_utf8(std::string_view bytes) {
  for (const char* at = bytes.begin(); at != bytes.end();) {
    if (!utf::is_valid_codepoint(Utf8::decode(at, bytes.end()))) return false;
  }
  return true;
}

std::string printable(std::string_view bytes) { return escape(bytes, ""); }

std::string abridged(std::string_view bytes) { return escape_ends(bytes, 500, 500, ""); }

// A path's end tells more than its start.
std::string quote(std::string_view bytes) { return '"' + escape_ends(bytes, 50, 100, "\"\\") + '"'; }

uint64_t size_in(std::string_view words, uint64_t most) {
  double number = 0;
  const auto parsed = std::from_chars(words.begin(), words.end(), number);
  std::string unit(parsed.ptr, words.end());
  std::erase(unit, ' ');
  for (char& letter : unit) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  const size_t power = unit.empty() || unit == "b" ? 0 : std::string_view("kmgt").find(unit[0]) + 1;
  const std::string rest = unit.substr(power == 0 ? 0 : 1);
  const double bytes = std::ldexp(number, 10 * static_cast<int>(power));
  if (parsed.ec != std::errc{} || (!rest.empty() && rest != "b" && (rest != "ib" || power == 0)) ||
      !(bytes >= kMiB && bytes <= static_cast<double>(most))) {
    fail(SHMT_INVALID_ARGUMENT, "{} is not a size from 1M to {}T, such as 512M or 1.5G", quote(words),
         most >> 40);
  }
  return static_cast<uint64_t>(bytes);
}

std::string human_bytes(uint64_t bytes) {
  if (bytes < 1024) return text("{} B", bytes);
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return text("{:.1f} {}", value, kUnits[unit]);
}

}  // namespace shmt
