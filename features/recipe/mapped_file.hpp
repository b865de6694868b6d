#pragma once

#include <sys/mman.h>

#include <string_view>

#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"

namespace shmt {

// A file that is not empty, to read. The mapping is private, because some file systems refuse a shared one,
// and so do older kernels for a sealed file.
class MappedFile {
 public:
  explicit MappedFile(int fd)
      : size_(file_size(fd)), address_(mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, fd, 0)) {
    if (address_ == MAP_FAILED) fail_errno("cannot map the media file");
  }
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile() { munmap(address_, size_); }

  std::string_view bytes() const { return {static_cast<const char*>(address_), size_}; }

 private:
  size_t size_;
  void* address_;
};

}  // namespace shmt
