#include "features/audio/torchcodec.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "features/audio/source.hpp"
#include "libshm/base/error.hpp"

namespace shmt::audio {
namespace {

// It seeks to the start before it reads, which is known to lose nothing in these.
constexpr std::array kComparedFormats{"aac", "ac3",      "aiff", "asf", "avi",    "flac", "flv",
                                      "mov", "matroska", "mp3",  "ogg", "mpegts", "wav"};

// Callers bound it by a time on the file's clock, which would cut a stream that starts much later.
constexpr double kLatestStartSeconds = 2;

}  // namespace

void require_reading_of_torchcodec(const ffmpeg::Input& input, const AVStream& stream, const AVFrame& first,
                                   const AudioRecipe& recipe) {
  if (std::ranges::none_of(kComparedFormats, [&](const char* name) { return input.is_format(name); }))
    refuse_as_decoder(text("its format is {}", input.format().iformat->name));
  if (av_find_best_stream(&input.format(), AVMEDIA_TYPE_AUDIO, -1, -1, nullptr, 0) != stream.index)
    refuse_as_decoder("it has several sound tracks");
  const double tick = av_q2d(stream.time_base);
  const double start = static_cast<double>(first.pts) * tick;
  if (first.pts == AV_NOPTS_VALUE || start < 0 || start > kLatestStartSeconds)
    refuse_as_decoder("its clock does not start near 0");

  // Some releases drop samples until one falls on the new rate's grid, counted from the stream's start.
  if (recipe.resampling != RateConversion::kFfmpeg || first.sample_rate <= 0) return;
  const double origin =
      stream.start_time == AV_NOPTS_VALUE ? 0 : static_cast<double>(stream.start_time) * tick;
  const int period = first.sample_rate / std::gcd(first.sample_rate, recipe.rate);
  if (std::llround((start - origin) * first.sample_rate) % period != 0)
    refuse_as_decoder("its first sample is not at the start of its stream");
}

double seconds_for_torchcodec(const ffmpeg::Input& input, const AVStream& stream) {
  if (stream.duration > 0) return static_cast<double>(stream.duration) * av_q2d(stream.time_base);
  return static_cast<double>(std::max<int64_t>(input.format().duration, 0)) / AV_TIME_BASE;
}

}  // namespace shmt::audio
