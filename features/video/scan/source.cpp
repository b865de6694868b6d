#include "features/video/scan/source.hpp"

#include "features/ffmpeg/decoder.hpp"
#include "features/video/headers/bitstream.hpp"
#include "libshm/base/error.hpp"

namespace shmt::video {

void check_picture_size(int height, int width) {
  if (int64_t{width} * height > ffmpeg::kMaxFramePixels) {
    fail(SHMT_BAD_MEDIA, "the video's frames are {}x{}; the limit is {} pixels (scale the file down)", width,
         height, ffmpeg::kMaxFramePixels);
  }
}

Source::Source(int fd, std::optional<int> track, Probing probing)
    : fd_(fd),
      track_(track),
      input_(fd),
      is_mp4_or_matroska_(input_.is_format("mp4") || input_.is_format("matroska")),
      is_avi_(input_.is_format("avi")) {
  // Probing decodes frames, and tells nothing that these two headers do not.
  if (is_mp4_or_matroska_) {
    stream_ = &input_.select(AVMEDIA_TYPE_VIDEO, track);
    check_picture_size(stream_->codecpar->height, stream_->codecpar->width);
    // No table says which of MPEG-4's packets hold a picture.
    const AVCodecID codec = stream_->codecpar->codec_id;
    if (probing == Probing::kIfNeeded && stream_->avg_frame_rate.num > 0 && Bitstream::is_known(codec) &&
        codec != AV_CODEC_ID_MPEG4) {
      has_packet_table_ = input_.is_format("mp4");
      if (has_packet_table_) input_.read_by_table();
      return;
    }
  }
  input_.probe_streams();
  if (stream_ == nullptr) stream_ = &input_.select(AVMEDIA_TYPE_VIDEO, track);
  check_picture_size(stream_->codecpar->height, stream_->codecpar->width);
}

}  // namespace shmt::video
