#pragma once

#include <istream>
#include <string>

#include "libshm/base/units.hpp"

namespace shmt::precompute {

inline constexpr size_t kMaxLineBytes = 64 * kMiB;

// Reads up to LF, CRLF or CR. Of a line that is over the limit, it keeps only enough to show that.
inline bool read_line(std::istream& in, std::string& line) {
  line.clear();
  std::streambuf& bytes = *in.rdbuf();
  for (int byte = bytes.sbumpc(); byte != '\n'; byte = bytes.sbumpc()) {
    if (byte == EOF) return !line.empty();
    if (byte == '\r' && bytes.sgetc() != '\n') break;
    if (line.size() <= kMaxLineBytes) line += static_cast<char>(byte);
  }
  return true;
}

}  // namespace shmt::precompute
