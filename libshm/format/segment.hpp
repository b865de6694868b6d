// Named POSIX segments and their mappings.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "libshm/base/unique_fd.hpp"

namespace boost::interprocess {
class mapped_region;
}

namespace shmt {

inline constexpr std::string_view kSegmentFolder = "/dev/shm/";

enum class Access { kRead, kWrite };

// Empty, and open to its owner alone. Throws AlreadyExists rather than open what somebody else made.
UniqueFd create_segment(const std::string& name);
UniqueFd open_segment(const std::string& name, Access access);
void remove_segment(const std::string& name);
std::vector<std::string> list_segments(std::string_view prefix);
std::string segment_path(const std::string& name);

// Gives `group` that access, and others none. With no group only the owner has any.
void share_segment(int fd, std::optional<gid_t> group, Access access);

// A shared mapping. One of a huge page or more is aligned to one, so that the kernel can map it in huge
// pages.
class Mapping {
 public:
  Mapping();
  Mapping(int fd, Access access, uint64_t offset, size_t bytes);
  Mapping(Mapping&&) noexcept;
  Mapping& operator=(Mapping&&) noexcept;
  ~Mapping();

  std::byte* data() const { return data_; }
  size_t size() const { return size_; }

  // From now on writes stay in this process. The addresses stay valid, and show the segment until written.
  void make_private(int fd) noexcept;
  // From now on any access faults.
  void revoke() noexcept;

 private:
  std::unique_ptr<boost::interprocess::mapped_region> region_;
  std::byte* data_ = nullptr;
  size_t size_ = 0;
  uint64_t offset_ = 0;
};

}  // namespace shmt
