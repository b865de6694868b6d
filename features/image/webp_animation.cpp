#include "features/image/webp_animation.hpp"

#include <webp/demux.h>

#include "features/image/samples.hpp"
#include "libshm/base/system.hpp"
#include "libshm/format/media_limits.hpp"

namespace shmt::image {

bool WebpAnimation::is_one(int fd) {
  std::array<uint8_t, 21> start{};
  read_at(fd, std::as_writable_bytes(std::span(start)), 0);
  return as_text(start).starts_with("RIFF") && as_text(start).substr(8).starts_with("WEBPVP8X") &&
         (start[20] & ANIMATION_FLAG) != 0;
}

WebpAnimation::WebpAnimation(int fd) {
  constexpr size_t kRiffBytes = 8;
  const uint64_t size = file_size(fd);
  check_file_size("image", size);
  content_ = PixelBuffer(size);
  bytes_ = read_at(fd, std::as_writable_bytes(std::span(content_.data(), size)), 0);
  const WebPData data{content_.data(), bytes_};
  WebPDemuxState state{};
  const Owned<WebPDemuxer, WebPDemuxDelete> demuxer(WebPDemuxPartial(&data, &state));
  WebPIterator frame{};
  if (!demuxer || WebPDemuxGetFrame(demuxer.get(), 1, &frame) == 0 || frame.complete == 0)
    fail(SHMT_BAD_MEDIA, "the animated WebP is damaged or cut short: no frame can be read");
  size_ = {static_cast<int>(WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT)),
           static_cast<int>(WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH))};
  if (static_cast<size_t>(frame.num_frames) > kMostFrames)
    fail(SHMT_BAD_MEDIA, "the animated WebP has {} frames; the limit is {} (split the file)",
         frame.num_frames, kMostFrames);

  int64_t milliseconds = 0;
  size_t end = 0;  // of the last whole frame
  do {
    milliseconds += frame.duration;
    times_.push_back(static_cast<double>(milliseconds) / 1000);
    end = frame.fragment.bytes + frame.fragment.size - content_.data();
  } while (WebPDemuxNextFrame(&frame) != 0 && frame.complete != 0);

  const uint64_t stated = kRiffBytes + number_at({content_.data(), bytes_}, 4, 4, false);
  if (bytes_ >= stated) return;
  damage_ = text("it has {} of its {} bytes, and {} whole frames", bytes_, stated, times_.size() - 1);
  // The library decodes only a whole file, which this makes of the frames that are there.
  bytes_ = end;
  for (size_t i = 0; i < 4; ++i) content_.data()[4 + i] = static_cast<uint8_t>((end - kRiffBytes) >> 8 * i);
}

void WebpAnimation::free_decoder(WebPAnimDecoder* decoder) { WebPAnimDecoderDelete(decoder); }

bool WebpAnimation::advance() {
  const WebPData data{content_.data(), bytes_};
  if (!decoder_) decoder_.reset(WebPAnimDecoderNew(&data, nullptr));
  int end = 0;
  return decoder_ && WebPAnimDecoderGetNext(decoder_.get(), &rgba_, &end) != 0;
}

RgbImage WebpAnimation::canvas() {
  if (rgb_.size() != size_) rgb_ = Picture(size_);
  const SampleLayout layout = SampleLayout::of_channels(4);
  for (int y = 0; y < size_.height; ++y)
    layout.to_rgb(rgba_ + y * layout.row_bytes(size_.width), size_.width, Background::kNone, rgb_.row(y));
  return rgb_.view();
}

}  // namespace shmt::image
