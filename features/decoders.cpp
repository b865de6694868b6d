#include "features/decoders.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <jconfig.h>
#include <sndfile.h>
#include <soxr.h>
#include <tiffio.h>
#include <webp/decode.h>
extern "C" {
#include <libswresample/swresample.h>
#include <libswscale/swscale.h>
}

#include <vector>

#include "features/ffmpeg/decoder.hpp"
#include "features/image/decoder.hpp"

namespace shmt {
namespace {

std::string common_codecs(std::initializer_list<AVCodecID> codecs) {
  std::vector<std::string> found, missing;
  for (const AVCodecID codec : codecs)
    (avcodec_find_decoder(codec) != nullptr ? found : missing).emplace_back(avcodec_get_name(codec));
  return fmt::format("{} and others{}{}", fmt::join(found, ", "), missing.empty() ? "" : "; not ",
                     fmt::join(missing, ", "));
}

}  // namespace

void load_decoders() { image::load_heic_codec(); }

std::string describe_decoders() {
  return fmt::format(
      "FFmpeg: {}, {}\nvideo: {}\naudio: {}\nimages: JPEG, PNG, WebP, GIF, BMP, TIFF, AVIF, JPEG 2000, JPEG "
      "XL, PPM, TGA, ICO{} HEIC\n",
      av_version_info(), avcodec_license(),
      common_codecs({AV_CODEC_ID_H264, AV_CODEC_ID_HEVC, AV_CODEC_ID_VP8, AV_CODEC_ID_VP9, AV_CODEC_ID_AV1,
                     AV_CODEC_ID_MPEG4}),
      common_codecs({AV_CODEC_ID_PCM_S16LE, AV_CODEC_ID_FLAC, AV_CODEC_ID_MP3, AV_CODEC_ID_AAC,
                     AV_CODEC_ID_VORBIS, AV_CODEC_ID_OPUS}),
      image::load_heic_codec() ? "," : "; not");
}

std::string decoder_versions() {
  const std::string_view tiff = TIFFGetVersion();
  return fmt::format("FFmpeg {} {:x} {:x} {:x} {:x}, {}, {}, libjpeg-turbo {}, libwebp {:x}, {}, libheif {}",
                     av_version_info(), avformat_version(), avcodec_version(), swscale_version(),
                     swresample_version(), sf_version_string(), soxr_version(), LIBJPEG_TURBO_VERSION_NUMBER,
                     WebPGetDecoderVersion(), tiff.substr(0, tiff.find('\n')),
                     image::heif_version() != nullptr ? image::heif_version() : "none");
}

}  // namespace shmt
