#pragma once

#include <string>

namespace shmt {

// What libraries load from files at their first use. A worker can open none once it is confined.
void load_decoders();

// What this build reads, in lines of "topic: text".
std::string describe_decoders();
// Of libraries whose output may differ between their versions. The names of all results on disk depend on it.
std::string decoder_versions();

}  // namespace shmt
