#pragma once

#include <string>
#include <string_view>

namespace shmt {

// An object's metadata as one line of JSON, with its keys in the order that its writer gave them. In ASCII,
// no text in it can steer a terminal.
std::string meta_line(std::string_view meta, bool in_ascii);

}  // namespace shmt
