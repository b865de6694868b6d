#include <algorithm>
#include <cstring>

#include "files/zip.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/units.hpp"

// The offsets are those of PKWARE's APPNOTE, sections 4.3 and 4.5.3.
namespace shmt::torchfile {
namespace {

constexpr uint64_t kMaxDirectoryBytes = 16 * kMiB;
constexpr size_t kEndBytes = 22, kLocatorBytes = 20, kEnd64Bytes = 56, kEntryBytes = 46, kHeaderBytes = 30;

void expect_zip(bool condition) {
  if (!condition) fail(SHMT_INVALID_ARGUMENT, "it is not an uncompressed ZIP file, or is damaged");
}

uint64_t field_at(std::string_view bytes, size_t offset, size_t width) {
  expect_zip(offset + width <= bytes.size());
  uint64_t value = 0;
  std::memcpy(&value, bytes.data() + offset, width);
  return value;
}

class ZipReader {
 public:
  explicit ZipReader(int fd) : fd_(fd), size_(file_size(fd)) {}

  ZipDirectory read() const {
    const std::string end = end_record();
    uint64_t bytes = field_at(end, 12, 4), offset = field_at(end, 16, 4);
    const std::string locator = bytes_at(size_ - end.size() - kLocatorBytes, kLocatorBytes);
    if (locator.starts_with("PK\6\7")) {
      const std::string end64 = bytes_at(field_at(locator, 8, 8), kEnd64Bytes);
      bytes = field_at(end64, 40, 8);
      offset = field_at(end64, 48, 8);
    }
    expect_zip(bytes > 0 && bytes <= kMaxDirectoryBytes);
    ZipDirectory directory{.comment = end.substr(kEndBytes)};
    const std::string listing = bytes_at(offset, bytes);
    for (std::string_view rest = listing; !rest.empty();) directory.entries.push_back(take_entry(rest));
    return directory;
  }

 private:
  std::string bytes_at(uint64_t offset, uint64_t count) const {
    expect_zip(offset <= size_ && count <= size_ - offset);
    std::string bytes(count, '\0');
    expect_zip(read_at(fd_, std::as_writable_bytes(std::span(bytes)), offset) == count);
    return bytes;
  }

  // With the comment, which reaches to the end of the file.
  std::string end_record() const {
    const uint64_t count = std::min<uint64_t>(size_, kEndBytes + kMaxZipComment);
    const std::string tail = bytes_at(size_ - count, count);
    const size_t start = tail.rfind("PK\5\6");
    expect_zip(start != std::string::npos &&
               start + kEndBytes + field_at(tail, start + 20, 2) == tail.size());
    return tail.substr(start);
  }

  ZipDirectory::Entry take_entry(std::string_view& listing) const {
    const size_t name_bytes = field_at(listing, 28, 2), extra_bytes = field_at(listing, 30, 2);
    const size_t length = kEntryBytes + name_bytes + extra_bytes + field_at(listing, 32, 2);
    expect_zip(listing.starts_with("PK\1\2") && field_at(listing, 10, 2) == 0 && length <= listing.size());
    uint64_t size = field_at(listing, 24, 4), packed = field_at(listing, 20, 4),
             start = field_at(listing, 42, 4);
    widen(listing.substr(kEntryBytes + name_bytes, extra_bytes), {&size, &packed, &start});

    const std::string name(listing.substr(kEntryBytes, name_bytes));
    const std::string header = bytes_at(start, kHeaderBytes + name_bytes);
    const uint64_t offset = start + header.size() + field_at(header, 28, 2);
    expect_zip(header.starts_with("PK\3\4") && header.ends_with(name) && size == packed && offset <= size_ &&
               size <= size_ - offset);
    const auto crc = static_cast<uint32_t>(field_at(listing, 16, 4));
    listing.remove_prefix(length);
    return {name, offset, size, crc};
  }

  // The ZIP64 field holds, in this order, those of the values that did not fit in 32 bits.
  static void widen(std::string_view extra, std::initializer_list<uint64_t*> values) {
    size_t at = 0;
    while (at < extra.size() && field_at(extra, at, 2) != 1) at += 4 + field_at(extra, at + 2, 2);
    at += 4;
    for (uint64_t* value : values) {
      if (*value != kZip64From) continue;
      *value = field_at(extra, at, 8);
      at += 8;
    }
  }

  int fd_;
  uint64_t size_;
};

}  // namespace

ZipDirectory read_zip_directory(int fd) { return ZipReader(fd).read(); }

}  // namespace shmt::torchfile
