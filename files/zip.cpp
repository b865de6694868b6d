#include "files/zip.hpp"

#include <libdeflate.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

// The records are those of PKWARE's APPNOTE, sections 4.3 and 4.5.3.
namespace shmt::torchfile {
namespace {

constexpr uint64_t kAlignment = 64;
constexpr uint64_t kSeeZip64 = 0xffffffff;
constexpr int kPlainVersion = 20;
constexpr int kZip64Version = 45;

// Little-endian fields.
struct Record {
  std::string bytes;

  Record& put(uint64_t value, int width) {
    for (int i = 0; i < width; ++i) bytes.push_back(static_cast<char>(value >> (8 * i)));
    return *this;
  }
  Record& u16(uint64_t value) { return put(value, 2); }
  Record& u32(uint64_t value) { return put(value, 4); }
  Record& u64(uint64_t value) { return put(value, 8); }
};

struct Entry {
  const ZipMember& member;
  uint64_t offset;
  uint32_t crc;
  bool zip64;

  uint64_t size() const { return member.data.size(); }

  // The fields that the local header and the directory share, up to the name's length.
  void describe(Record& record) const {
    constexpr int kFirstOf1980 = 0x21;
    record.u16(zip64 ? kZip64Version : kPlainVersion).u16(0).u16(0).u16(0).u16(kFirstOf1980).u32(crc);
    record.u32(zip64 ? kSeeZip64 : size()).u32(zip64 ? kSeeZip64 : size()).u16(member.name.size());
  }
};

std::string local_header(const Entry& entry) {
  Record header;
  entry.describe(header.u32(0x04034b50));
  Record extra;
  if (entry.zip64) extra.u16(1).u16(16).u64(entry.size()).u64(entry.size());
  // The padding is an extra field of its own, under the tag that torch uses.
  const uint64_t end =
      entry.offset + header.bytes.size() + 2 + entry.member.name.size() + extra.bytes.size() + 4;
  const uint64_t padding = round_up(end, kAlignment) - end;
  extra.u16(0x4246).u16(padding).bytes.append(padding, '\0');
  return header.u16(extra.bytes.size()).bytes + entry.member.name + extra.bytes;
}

void add_to_directory(const Entry& entry, Record& directory) {
  entry.describe(directory.u32(0x02014b50).u16(kZip64Version));
  directory.u16(entry.zip64 ? 28 : 0).u16(0).u16(0).u16(0).u32(0).u32(entry.zip64 ? kSeeZip64 : entry.offset);
  directory.bytes += entry.member.name;
  if (entry.zip64) directory.u16(1).u16(24).u64(entry.size()).u64(entry.size()).u64(entry.offset);
}

void end_directory(Record& directory, uint64_t entries, uint64_t offset, bool zip64,
                   std::string_view comment) {
  const uint64_t size = directory.bytes.size();
  if (zip64) {
    directory.u32(0x06064b50).u64(44).u16(kZip64Version).u16(kZip64Version).u32(0).u32(0);
    directory.u64(entries).u64(entries).u64(size).u64(offset);
    directory.u32(0x07064b50).u32(0).u64(offset + size).u32(1);
  }
  directory.u32(0x06054b50)
      .u16(0)
      .u16(0)
      .u16(entries)
      .u16(entries)
      .u32(size)
      .u32(zip64 ? kSeeZip64 : offset)
      .u16(comment.size());
  directory.bytes += comment;
}

void write_all(int fd, std::span<iovec> pieces) {
  for (off_t offset = 0; !pieces.empty();) {
    ssize_t count = pwritev(fd, pieces.data(), std::min<int>(pieces.size(), IOV_MAX), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_errno("cannot write the result");
    offset += count;
    while (!pieces.empty() && count >= static_cast<ssize_t>(pieces.front().iov_len)) {
      count -= static_cast<ssize_t>(pieces.front().iov_len);
      pieces = pieces.subspan(1);
    }
    if (count > 0)
      pieces.front() = {static_cast<char*>(pieces.front().iov_base) + count, pieces.front().iov_len - count};
  }
}

}  // namespace

void write_zip(int fd, std::span<const ZipMember> members, std::string_view comment, uint64_t zip64_from) {
  if (comment.size() > kMaxZipComment)
    fail(SHMT_UNSUPPORTED, "a ZIP file has no room for a comment of {} bytes", comment.size());
  std::vector<std::string> headers;
  headers.reserve(members.size());  // `pieces` points into them
  std::vector<iovec> pieces;
  Record directory;
  uint64_t offset = 0;
  for (const ZipMember& member : members) {
    const size_t size = member.data.size();
    const uint32_t crc = libdeflate_crc32(0, member.data.data(), size);
    const Entry entry{member, offset, crc, std::max<uint64_t>(offset, size) >= zip64_from};
    std::string& header = headers.emplace_back(local_header(entry));
    pieces.push_back({header.data(), header.size()});
    pieces.push_back({const_cast<char*>(member.data.data()), size});
    add_to_directory(entry, directory);
    offset += header.size() + size;
  }
  end_directory(directory, members.size(), offset, offset >= zip64_from, comment);
  pieces.push_back({directory.bytes.data(), directory.bytes.size()});
  write_all(fd, pieces);
}

}  // namespace shmt::torchfile
