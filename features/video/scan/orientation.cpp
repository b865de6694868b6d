#include "features/video/scan/orientation.hpp"

extern "C" {
#include <libavutil/imgutils.h>
#include <libavutil/pixdesc.h>
}

#include <algorithm>
#include <array>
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
    reorient_plane(from.data[plane], from.linesize[plane], to.data[plane], to.linesize[plane], size,
                   pixel_bytes[plane], orientation);
  }
}

}  // namespace shmt::video
