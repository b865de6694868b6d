#pragma once

#include <string>

namespace shmt {

// What this build reads, in lines of "topic: text".
std::string describe_decoders();
// Of every library whose output may differ between its versions.
std::string decoder_versions();

}  // namespace shmt
