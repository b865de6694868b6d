#include "features/video/orientation.hpp"

extern "C" {
#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>
}

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace shmt::video {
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

Orientation orientation_of(const int32_t* matrix) {
  if (matrix == nullptr) return {};
  // The matrix maps (x, y) to (m0 x + m3 y, m1 x + m4 y).
  const double along = std::abs(static_cast<double>(matrix[0]));
  const double across = std::abs(static_cast<double>(matrix[1]));
  const bool transpose = across > along;
  constexpr double kTangentOfOneDegree = 0.0175;
  return {
      .transpose = transpose,
      .mirror_columns = matrix[transpose ? 3 : 0] < 0,
      .mirror_rows = matrix[transpose ? 1 : 4]<0, .rounded = std::min(along, across)> kTangentOfOneDegree *
                     std::max(along, across)};
}

Orientation orientation_of(const AVFrame& frame, Orientation container) {
  const AVFrameSideData* own = av_frame_get_side_data(&frame, AV_FRAME_DATA_DISPLAYMATRIX);
  return own != nullptr ? orientation_of(reinterpret_cast<const int32_t*>(own->data)) : container;
}

bool can_reorient(AVPixelFormat format, Orientation orientation) {
  if (format == AV_PIX_FMT_RGB24) return true;
  const AVPixFmtDescriptor& layout = *av_pix_fmt_desc_get(format);
  return (layout.flags & AV_PIX_FMT_FLAG_PLANAR) != 0 &&
         std::all_of(layout.comp, layout.comp + layout.nb_components,
                     [](const auto& part) { return part.step <= 2; }) &&
         (!orientation.transpose || layout.log2_chroma_w == layout.log2_chroma_h);
}

void reorient(const AVFrame& from, AVFrame& to, Orientation orientation) {
  const auto format = static_cast<AVPixelFormat>(from.format);
  const AVPixFmtDescriptor& layout = *av_pix_fmt_desc_get(format);
  std::array<int, 4> pixel_bytes{};
  av_image_fill_max_pixsteps(pixel_bytes.data(), nullptr, &layout);

  for (int plane = 0; plane < av_pix_fmt_count_planes(format); ++plane) {
    const bool chroma = plane == 1 || plane == 2;
    const Size size{AV_CEIL_RSHIFT(to.height, chroma ? layout.log2_chroma_h : 0),
                    AV_CEIL_RSHIFT(to.width, chroma ? layout.log2_chroma_w : 0)};
    Walk walk{from.data[plane], from.linesize[plane], pixel_bytes[plane]};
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
    kCopiers.at(pixel_bytes[plane] - 1)(walk, to.data[plane], to.linesize[plane], size);
  }
}

}  // namespace shmt::video
