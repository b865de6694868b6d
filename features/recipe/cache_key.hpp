// Which file a descriptor is, and the key of its features. These calls can block.
#pragma once

#include <stop_token>
#include <string>
#include <string_view>

#include "features/recipe/recipe.hpp"

namespace shmt {

// The device, inode, size and change time; or the SHA-256 of the content, where those could be another file's
// too. Throws InvalidArgument unless `fd` is a regular file that is open for reading.
std::string identify_source(int fd, const std::stop_token& stop);

// Under "@". `variant` tells apart results that are stored in different places.
std::string cache_key(const Recipe& recipe, std::string_view identity, std::string_view variant);

// Made before a file is decoded and verified after, so that no mix of two versions is ever published.
class UnchangedCheck {
 public:
  // `identity` is what identify_source gave earlier, or empty.
  UnchangedCheck(int fd, std::string identity);
  // Throws BadMedia.
  void verify() const;

 private:
  int fd_;
  std::string identity_;
  std::string before_;
};

}  // namespace shmt
