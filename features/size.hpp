#pragma once

#include <cstdint>

namespace shmt {

struct Size {
  int height = 0;
  int width = 0;

  int64_t pixels() const { return int64_t{height} * width; }
  bool operator==(const Size&) const = default;
};

}  // namespace shmt
