#include "features/pixels/orientation.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace shmt {
namespace {

// The source of a plane's pixel (row, column) is at origin + row * row_step + column * column_step.
struct Walk {
  const uint8_t* origin;
  ptrdiff_t row_step;
  ptrdiff_t column_step;
};

// In strips, so that a transposing walk finds its cache lines again on the next row.
template <size_t kPixelBytes>
void copy_plane(Walk from, uint8_t* to, ptrdiff_t stride, Size size) {
  constexpr int kStripColumns = 32;
  for (int left = 0; left < size.width; left += kStripColumns) {
    const int right = std::min(left + kStripColumns, size.width);
    for (int row = 0; row < size.height; ++row) {
      for (int column = left; column < right; ++column) {
        std::memcpy(to + row * stride + column * kPixelBytes,
                    from.origin + row * from.row_step + column * from.column_step, kPixelBytes);
      }
    }
  }
}

}  // namespace

void reorient_plane(const uint8_t* from, ptrdiff_t from_stride, uint8_t* to, ptrdiff_t to_stride, Size size,
                    int pixel_bytes, Orientation orientation) {
  Walk walk{from, from_stride, pixel_bytes};
  if (orientation.transpose) std::swap(walk.row_step, walk.column_step);
  if (orientation.mirror_columns) {
    walk.origin += (size.width - 1) * walk.column_step;
    walk.column_step = -walk.column_step;
  }
  if (orientation.mirror_rows) {
    walk.origin += (size.height - 1) * walk.row_step;
    walk.row_step = -walk.row_step;
  }
  constexpr std::array kCopiers{copy_plane<1>, copy_plane<2>, copy_plane<3>};
  kCopiers.at(pixel_bytes - 1)(walk, to, to_stride, size);
}

}  // namespace shmt
