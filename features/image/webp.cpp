#include <webp/decode.h>
#include <webp/demux.h>

#include <cstring>

#include "features/image/samples.hpp"
#include "libshm/base/error.hpp"

namespace shmt::image {
namespace {

class WebpDecoder : public WholeDecoder {
 public:
  WebpDecoder(Bytes file, Background background) : WholeDecoder("webp", background) {
    const WebPData data{file.data(), file.size()};
    const Owned<WebPDemuxer, WebPDemuxDelete> demuxer(WebPDemux(&data));
    if (!demuxer || WebPDemuxGetFrame(demuxer.get(), 1, &frame_) == 0) {
      const uint64_t stated = uint64_t{8} + number_at(file, 4, 4, false);
      fail_damaged(file.size() < stated ? text("it has {} of its {} bytes", file.size(), stated)
                                        : "its chunks are incomplete");
    }
    set_size(WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT),
             WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH));
    about.is_animated = (WebPDemuxGetI(demuxer.get(), WEBP_FF_FORMAT_FLAGS) & ANIMATION_FLAG) != 0;
    WebPChunkIterator chunk{};
    if (WebPDemuxGetChunk(demuxer.get(), "EXIF", 1, &chunk) != 0)
      about.orientation.read_exif({chunk.chunk.bytes, chunk.chunk.size});
    if (WebPDemuxGetChunk(demuxer.get(), "XMP ", 1, &chunk) != 0)
      about.orientation.read_xmp(as_text({chunk.chunk.bytes, chunk.chunk.size}));
    const bool has_alpha =
        frame_.has_alpha != 0 || (WebPDemuxGetI(demuxer.get(), WEBP_FF_FORMAT_FLAGS) & ALPHA_FLAG) != 0;
    layout_ = SampleLayout::of_channels(has_alpha ? 4 : 3);
    layout_.describe(about);
  }

 private:
  // An animation's first frame may cover only a part of the canvas.
  Rows decode() override {
    const size_t stride = layout_.row_bytes(about.size.width), bytes = stride * about.size.height;
    pixels_ = PixelBuffer(bytes);
    if (Size{frame_.height, frame_.width} != about.size) std::memset(pixels_.data(), 0, bytes);
    const size_t start = frame_.y_offset * stride + layout_.row_bytes(frame_.x_offset);
    const auto decode_into = layout_.samples == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
    if (decode_into(frame_.fragment.bytes, frame_.fragment.size, pixels_.data() + start, bytes - start,
                    static_cast<int>(stride)) == nullptr)
      fail_damaged(text("its pixels do not decode, so all {} rows are lost", about.size.height));
    return {pixels_.data(), stride};
  }

  WebPIterator frame_{};  // which points into the file
  PixelBuffer pixels_;
};

}  // namespace

std::unique_ptr<Decoder> open_webp(Bytes file, Background background) {
  return std::make_unique<WebpDecoder>(file, background);
}

}  // namespace shmt::image
