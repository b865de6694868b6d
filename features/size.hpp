#pragma once

#include <cstdint>

namespace shmt {

struct Size {
  int height = 0;
  int width = 0;

  int64_t pixels() const { return int64_t{height} * width; }
  bool operator==(const Size&) const = default;
};

// A part of a picture.
struct Window {
  int top = 0;
  int left = 0;
  Size size;
};

}  // namespace shmt
