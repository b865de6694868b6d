#include "daemon/media/ffmpeg/decoder.hpp"

#include "daemon/media/ffmpeg/error_log.hpp"
#include "libshm/format/error.hpp"

namespace shmt::ffmpeg {

Decoder open_decoder(const AVStream& stream) {
  const char* name = avcodec_get_name(stream.codecpar->codec_id);
  const AVCodec* codec = avcodec_find_decoder(stream.codecpar->codec_id);
  if (codec == nullptr) {
    fail(SHMT_BAD_MEDIA, "this FFmpeg has no decoder for the file's codec, {} (convert the file)", name);
  }
  const ErrorLog log;
  Decoder decoder(allocated(avcodec_alloc_context3(codec)));
  int code = avcodec_parameters_to_context(decoder.get(), stream.codecpar);
  decoder->pkt_timebase = stream.time_base;
  decoder->thread_count = 1;
  decoder->max_pixels = kMaxFramePixels;
  if (code >= 0) code = avcodec_open2(decoder.get(), codec, nullptr);
  if (code < 0) {
    fail(SHMT_BAD_MEDIA, "cannot decode the {} stream: {}", name, log.first().value_or(error_text(code)));
  }
  return decoder;
}

}  // namespace shmt::ffmpeg
