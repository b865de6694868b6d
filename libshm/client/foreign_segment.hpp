// Reading headerless POSIX segments that other programs own.
#pragma once

#include <span>
#include <string>

#include "libshm/format/segment.hpp"

namespace shmt {

void read_foreign_segment(const std::string& name, std::span<std::byte> buffer);
Mapping map_foreign_segment(const std::string& name, size_t bytes);

}  // namespace shmt
