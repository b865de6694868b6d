// The file that holds what all gateways know.
#pragma once

#include <string>

namespace shmt::gateway {

// A byte-order mark, and white space at either end, are not part of it.
std::string read_secret(const std::string& path);

}  // namespace shmt::gateway
