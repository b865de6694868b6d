#include "features/video/scan/orientation.hpp"

#include <algorithm>
#include <cmath>

namespace shmt::video {

Orientation orientation_of(const int32_t* matrix) {
  if (matrix == nullptr) return {};
  // The matrix maps (x, y) to (m0 x + m3 y, m1 x + m4 y).
  const double along = std::abs(static_cast<double>(matrix[0]));
  const double across = std::abs(static_cast<double>(matrix[1]));
  const bool transpose = across > along;
  constexpr double kTangentOfOneDegree = 0.0175;
  const bool is_slanted = std::min(along, across) > kTangentOfOneDegree * std::max(along, across);
  return {.transpose = transpose,
          .mirror_columns = matrix[transpose ? 3 : 0] < 0,
          .mirror_rows = matrix[transpose ? 1 : 4] < 0,
          .rounded = is_slanted};
}

Orientation orientation_of(const AVFrame& frame, Orientation container) {
  const AVFrameSideData* own = av_frame_get_side_data(&frame, AV_FRAME_DATA_DISPLAYMATRIX);
  return own != nullptr ? orientation_of(reinterpret_cast<const int32_t*>(own->data)) : container;
}

}  // namespace shmt::video
