// An uncompressed ZIP archive whose members start at multiples of 64 bytes, so that they can be mapped.
#pragma once

#include <cstdint>
#include <span>
#include <string>

namespace shmt::torchfile {

struct ZipMember {
  std::string name;
  std::string_view data;
};

inline constexpr uint64_t kZip64From = 0xffffffff;

// Writes from offset 0 of an empty file. The same members give the same bytes. Sizes and offsets of at least
// `zip64_from` go into ZIP64 fields. Throws Full when the disk is.
void write_zip(int fd, std::span<const ZipMember> members, uint64_t zip64_from = kZip64From);

}  // namespace shmt::torchfile
