// What the key of a list of images has to depend on, beside its files.
#pragma once

#include <cstdint>
#include <string_view>

namespace shmt {

// False only where the header of the image at `offset` rules transparency out.
bool may_be_transparent(int fd, uint64_t offset);

// False only where the header rules out AVIF and 16-bit grey, which an earlier release decoded differently.
bool may_have_outdated_results(int fd, uint64_t offset);

// False if the recipe has alpha dropped.
bool asks_for_white(std::string_view recipe);

}  // namespace shmt
