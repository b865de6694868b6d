#include "features/video/paint/rgb_converter.hpp"

extern "C" {
#include <libavutil/imgutils.h>
#include <libavutil/opt.h>
#include <libavutil/pixdesc.h>
}

#include <algorithm>
#include <array>

#include "features/ffmpeg/error_log.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt::video {
namespace {

// Without padding, swscale's SIMD code leaves the last columns of a row unwritten, or writes past it.
void reshape(AVFrame& frame, int format, Size size) {
  if (frame.format == format && size_of(frame) == size) return;
  av_frame_unref(&frame);
  frame.format = format;
  frame.height = size.height;
  frame.width = static_cast<int>(round_up(size.width, 64));
  if (av_frame_get_buffer(&frame, 64) < 0) throw std::bad_alloc();
  frame.width = size.width;
}

bool can_reorient(AVPixelFormat format, Orientation orientation) {
  if (format == AV_PIX_FMT_RGB24) return true;
  const AVPixFmtDescriptor& layout = *av_pix_fmt_desc_get(format);
  return (layout.flags & AV_PIX_FMT_FLAG_PLANAR) != 0 &&
         std::all_of(layout.comp, layout.comp + layout.nb_components,
                     [](const auto& part) { return part.step <= 2; }) &&
         (!orientation.transpose || layout.log2_chroma_w == layout.log2_chroma_h);
}

// `to` has the format of `from`, and the turned size.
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

}  // namespace

// Turning comes first where it can, because swscale treats the rows and the columns of chroma differently.
const AVFrame& RgbConverter::convert(const AVFrame& frame) {
  if (orientation_.is_upright()) return to_rgb(frame, upright_);
  if (can_reorient(static_cast<AVPixelFormat>(frame.format), orientation_))
    return to_rgb(turn(frame), upright_);
  return turn(to_rgb(frame, orientation_.apply(upright_)));
}

const AVFrame& RgbConverter::turn(const AVFrame& frame) {
  reshape(*turned_, frame.format, orientation_.apply(size_of(frame)));
  turned_->colorspace = frame.colorspace;
  turned_->color_range = frame.color_range;
  reorient(frame, *turned_, orientation_);
  return *turned_;
}

const AVFrame& RgbConverter::to_rgb(const AVFrame& frame, Size size) {
  const ffmpeg::ErrorLog log;
  const Conversion conversion{size_of(frame), size, frame.format, frame.colorspace, frame.color_range};
  if (conversion != prepared_) prepare(conversion);
  reshape(*rgb_, AV_PIX_FMT_RGB24, size);
  if (!scaler_ || sws_scale(scaler_.get(), frame.data, frame.linesize, 0, frame.height, rgb_->data,
                            rgb_->linesize) != size.height) {
    fail(SHMT_BAD_MEDIA, "cannot convert {}x{} frames of format {} to RGB: {}", frame.width, frame.height,
         av_get_pix_fmt_name(static_cast<AVPixelFormat>(frame.format)),
         log.first().value_or("swscale refuses"));
  }
  return *rgb_;
}

// Leaves no scaler if swscale refuses the conversion.
void RgbConverter::prepare(const Conversion& conversion) {
  prepared_ = conversion;
  scaler_.reset(ffmpeg::allocated(sws_alloc_context()));
  SwsContext* scaler = scaler_.get();
  av_opt_set_int(scaler, "srcw", conversion.from.width, 0);
  av_opt_set_int(scaler, "srch", conversion.from.height, 0);
  av_opt_set_int(scaler, "src_format", conversion.format, 0);
  av_opt_set_int(scaler, "src_range", conversion.range == AVCOL_RANGE_JPEG ? 1 : 0, 0);
  av_opt_set_int(scaler, "dstw", conversion.to.width, 0);
  av_opt_set_int(scaler, "dsth", conversion.to.height, 0);
  av_opt_set_int(scaler, "dst_format", AV_PIX_FMT_RGB24, 0);
  av_opt_set_int(scaler, "sws_flags", SWS_BILINEAR, 0);
  if (sws_init_context(scaler, nullptr, nullptr) < 0) return scaler_.reset();

  // For an untagged frame swscale has taken the range from the pixel format, and its matrix is BT.601.
  int *from_matrix = nullptr, *to_matrix = nullptr;
  int from_full = 0, to_full = 0, brightness = 0, contrast = 0, saturation = 0;
  sws_getColorspaceDetails(scaler, &from_matrix, &from_full, &to_matrix, &to_full, &brightness, &contrast,
                           &saturation);
  if (conversion.range != AVCOL_RANGE_UNSPECIFIED) from_full = conversion.range == AVCOL_RANGE_JPEG ? 1 : 0;
  const int* matrix =
      sws_getCoefficients(conversion.matrix == AVCOL_SPC_RGB ? SWS_CS_DEFAULT : int{conversion.matrix});
  sws_setColorspaceDetails(scaler, matrix, from_full, matrix, to_full, brightness, contrast, saturation);
}

}  // namespace shmt::video
