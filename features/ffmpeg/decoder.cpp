#include "features/ffmpeg/decoder.hpp"

#include "features/ffmpeg/error_log.hpp"
#include "libshm/base/error.hpp"

namespace shmt::ffmpeg {

Decoder open_decoder(const AVCodecParameters& parameters, AVRational time_base) {
  const char* name = avcodec_get_name(parameters.codec_id);
  const AVCodec* codec = avcodec_find_decoder(parameters.codec_id);
  if (codec == nullptr) {
    fail(SHMT_BAD_MEDIA, "this FFmpeg has no decoder for the file's codec, {} (convert the file)", name);
  }
  const ErrorLog log;
  Decoder decoder(allocated(avcodec_alloc_context3(codec)));
  int code = avcodec_parameters_to_context(decoder.get(), &parameters);
  decoder->pkt_timebase = time_base;
  decoder->thread_count = 1;
  decoder->max_pixels = kMaxFramePixels;
  if (code >= 0) code = avcodec_open2(decoder.get(), codec, nullptr);
  if (code < 0) {
    fail(SHMT_BAD_MEDIA, "cannot decode the {} stream: {}", name, log.first().value_or(error_text(code)));
  }
  return decoder;
}

int decode(AVCodecContext& decoder, const AVPacket* packet, AVFrame& frame,
           const std::function<void(const AVFrame&)>& take) {
  // A decoder may hold more frames behind an error, or repeat the error for ever.
  constexpr int kMaxErrors = 32;
  if (packet != nullptr && packet->size == 0) return 0;  // it would drain the decoder
  int first_error = avcodec_send_packet(&decoder, packet);
  for (int errors = 0; errors < kMaxErrors;) {
    const int code = avcodec_receive_frame(&decoder, &frame);
    if (code == AVERROR(EAGAIN) || code == AVERROR_EOF) break;
    if (code >= 0) {
      take(frame);
      continue;
    }
    if (first_error == 0) first_error = code;
    ++errors;
  }
  if (first_error == AVERROR(ENOMEM)) throw std::bad_alloc();
  return first_error;
}

}  // namespace shmt::ffmpeg
