extern "C" {
#include <libavutil/pixdesc.h>
}

#include <cstring>

#include "features/ffmpeg/decoder.hpp"
#include "features/ffmpeg/error_log.hpp"
#include "features/image/samples.hpp"

namespace shmt::image {
namespace {

class BmpDecoder : public WholeDecoder {
 public:
  BmpDecoder(Bytes file, Background background) : WholeDecoder("bmp", background), file_(file) {
    constexpr uint32_t kOldHeaderBytes = 12, kBitFields = 3;
    const auto field = [&](size_t offset, size_t bytes) { return number_at(file, offset, bytes, false); };
    const uint32_t header_bytes = field(14, 4);
    const bool is_old = header_bytes == kOldHeaderBytes;
    // A negative height means that the rows are stored from top to bottom.
    set_size(is_old ? field(20, 2) : std::abs(int64_t{static_cast<int32_t>(field(22, 4))}),
             field(18, is_old ? 2 : 4));
    const bool has_alpha = header_bytes >= 56 && field(30, 4) == kBitFields && field(66, 4) != 0;
    layout_ = SampleLayout::of_channels(has_alpha ? 4 : 3);
    layout_.describe(about);
    const uint32_t depth = field(is_old ? 24 : 28, 2);
    if (depth <= 8) about.colours = "palette";
    is_run_length_ = !is_old && (field(30, 4) == 1 || field(30, 4) == 2);
    measure(field(10, 4), field(2, 4), depth);
  }

 private:
  // Some programs state a wrong size, and others leave out the rows' padding. A cut file falls short of both.
  void measure(uint64_t start, uint64_t stated, uint64_t depth) {
    const uint64_t height = about.size.height, stride = (about.size.width * depth + 31) / 32 * 4;
    const uint64_t end = is_run_length_ ? stated : start + stride * height;
    if (file_.size() >= end || (file_.size() >= stated && stated > start) || depth > 32) return;
    if (file_.size() <= start) fail_damaged("it ends before its first row");
    const uint64_t present = (file_.size() - start) * height / (end - start);
    note_loss(static_cast<int64_t>(height - present), kEndsEarly);
    if (!is_run_length_ && end < INT_MAX) padding_ = end - file_.size();
  }

  ffmpeg::Frame decode_frame() {
    const ffmpeg::CodecParameters codec(ffmpeg::allocated(avcodec_parameters_alloc()));
    codec->codec_type = AVMEDIA_TYPE_VIDEO;
    codec->codec_id = AV_CODEC_ID_BMP;
    const ffmpeg::Decoder decoder = ffmpeg::open_decoder(*codec, {1, 1});
    decoder->max_pixels = INT_MAX;  // it has passed the limits on images
    const ffmpeg::Packet packet = ffmpeg::make_packet();
    if (av_new_packet(packet.get(), static_cast<int>(file_.size() + padding_)) < 0) throw std::bad_alloc();
    std::memcpy(packet->data, file_.data(), file_.size());
    std::memset(packet->data + file_.size(), 0, padding_);

    const ffmpeg::ErrorLog log;
    ffmpeg::Frame frame = ffmpeg::make_frame();
    int code = avcodec_send_packet(decoder.get(), packet.get());
    if (code >= 0) code = avcodec_receive_frame(decoder.get(), frame.get());
    if (code < 0 || Size{frame->height, frame->width} != about.size)
      fail_damaged(log.first().value_or(ffmpeg::error_text(code)));
    if (const auto& sign = log.first(); sign && loss.rows == 0)
      is_run_length_ ? note_loss(kAllRows, *sign) : note_oddity(*sign);
    return frame;
  }

  Rows decode() override {
    const ffmpeg::Frame frame = decode_frame();
    const AVPixFmtDescriptor& format = *av_pix_fmt_desc_get(static_cast<AVPixelFormat>(frame->format));
    const bool has_palette = (format.flags & AV_PIX_FMT_FLAG_PAL) != 0;
    const size_t stride = layout_.row_bytes(frame->width);
    pixels_.assign(stride * frame->height, 255);
    std::vector<uint16_t> values(frame->width);
    for (int y = 0; y < frame->height; ++y) {
      for (int channel = 0; channel < (has_palette || format.nb_components < 4 ? 3 : layout_.samples);
           ++channel) {
        const int component = format.nb_components < 3 ? 0 : channel;
        av_read_image_line(values.data(), const_cast<const uint8_t**>(frame->data), frame->linesize, &format,
                           0, y, component, frame->width, 0);
        const int most = (1 << format.comp[component].depth) - 1;
        for (size_t x = 0; x < values.size(); ++x) {
          pixels_[y * stride + x * layout_.samples + channel] =
              has_palette ? frame->data[1][4 * values[x] + 2 - channel] : values[x] * 255 / most;
        }
      }
    }
    return {pixels_.data(), stride};
  }

  Bytes file_;
  bool is_run_length_ = false;
  size_t padding_ = 0;  // in place of what is cut off
  std::vector<uint8_t> pixels_;
};

}  // namespace

std::unique_ptr<Decoder> open_bmp(Bytes file, Background background) {
  return std::make_unique<BmpDecoder>(file, background);
}

}  // namespace shmt::image
