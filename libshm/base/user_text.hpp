// Users' text (keys, paths, names) and sizes, as they appear in messages.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace shmt {

// Some editors put it at the start of a UTF-8 file.
inline constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

bool is_utf8(std::string_view bytes);

// One line of valid UTF-8 that a terminal shows as it is: control characters, direction overrides and invalid
// bytes become backslash escapes.
std::string printable(std::string_view bytes);

// printable(), for a message or a path that may be of any length. Of more than a few lines, the middle is
// left out.
std::string abridged(std::string_view bytes);

// printable() in double quotes, with quotes and backslashes escaped. Of more than a line, the middle is left
// out.
std::string quote(std::string_view bytes);

// "512 B", "4.0 GiB".
std::string human_bytes(uint64_t bytes);
// Reads "512M" or "1.5 GiB". Throws InvalidArgument unless it is from 1 MiB to `most`, which is whole TiB.
uint64_t size_in(std::string_view words, uint64_t most);

}  // namespace shmt
