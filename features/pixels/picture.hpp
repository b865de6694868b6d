#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "features/size.hpp"
#include "libshm/base/owned.hpp"

namespace shmt {

// Interleaved RGB, in rows that are padded to a multiple of 64 bytes. The last has 16 more behind it.
struct RgbImage {
  const uint8_t* data;
  ptrdiff_t stride;

  RgbImage from(int top, int left = 0) const { return {data + top * stride + ptrdiff_t{3} * left, stride}; }
};

// Memory that is not cleared, in huge pages where that pays.
class PixelBuffer {
 public:
  PixelBuffer() = default;
  explicit PixelBuffer(size_t bytes);

  uint8_t* data() const { return data_.get(); }

 private:
  Owned<uint8_t, std::free> data_;
};

// An RgbImage with its memory.
class Picture {
 public:
  Picture() = default;
  explicit Picture(Size size);

  Size size() const { return size_; }
  ptrdiff_t stride() const { return stride_; }
  uint8_t* row(int y) const { return first_row_ + y * stride_; }
  RgbImage view() const { return {first_row_, stride_}; }

 private:
  Size size_;
  ptrdiff_t stride_ = 0;
  PixelBuffer buffer_;
  uint8_t* first_row_ = nullptr;
};

}  // namespace shmt
