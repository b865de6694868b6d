#pragma once

#include <string>

namespace shmt {

// What this build reads, in lines of "topic: text".
std::string describe_decoders();

}  // namespace shmt
