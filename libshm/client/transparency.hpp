// Whether the background can change what a list of images gives.
#pragma once

#include <cstdint>
#include <string_view>

namespace shmt {

// False only where the header of the image at `offset` rules transparency out.
bool may_be_transparent(int fd, uint64_t offset);

// False if the recipe has alpha dropped.
bool asks_for_white(std::string_view recipe);

}  // namespace shmt
