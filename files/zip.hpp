// An uncompressed ZIP archive whose members start at multiples of 64 bytes, so that they can be mapped.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace shmt::torchfile {

struct ZipMember {
  std::string name;
  std::string_view data;
};

inline constexpr uint64_t kZip64From = 0xffffffff;
inline constexpr size_t kMaxZipComment = 0xffff;

// Writes from offset 0 of an empty file. The same members give the same bytes. Sizes and offsets of at least
// `zip64_from` go into ZIP64 fields. Throws Full when the disk is.
void write_zip(int fd, std::span<const ZipMember> members, std::string_view comment,
               uint64_t zip64_from = kZip64From);

struct ZipDirectory {
  struct Entry {
    std::string name;
    uint64_t offset;  // of its data
    uint64_t size;
    uint32_t crc;
  };
  std::vector<Entry> entries;
  std::string comment;
};

// Of any writer's uncompressed archive. It reads no member. Throws InvalidArgument if a header is damaged.
ZipDirectory read_zip_directory(int fd);

}  // namespace shmt::torchfile
