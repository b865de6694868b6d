#pragma once

#include <string_view>

#include "libshm/base/json.hpp"

namespace shmt {

// Throws JsonError.
nlohmann::json parse_meta(std::string_view meta, const JsonFilter& filter = {});

// The metadata to store: `meta`, or "{}" for none. Throws InvalidArgument unless it is a JSON object within
// the limits, so that every reader can parse it.
std::string_view checked_meta(std::string_view meta);
// Likewise, but none stays none.
std::string_view checked_nesting(std::string_view nesting);

}  // namespace shmt
