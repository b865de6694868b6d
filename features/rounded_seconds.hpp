#pragma once

#include <cmath>

namespace shmt {

// To microseconds, which keeps a time short in the metadata.
inline double rounded_seconds(double seconds) { return std::round(seconds * 1e6) / 1e6 + 0.0; }  // -0.0 is 0

}  // namespace shmt
