#include <nlohmann/json.hpp>

#include "features/compute.hpp"
#include "features/ffmpeg/tracks.hpp"
#include "features/ffmpeg/versions.hpp"
#include "features/video/decode/job.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

using Json = nlohmann::json;

// A worker keeps a few scans, but no longer ones than this, which take about 40 MB each.
constexpr size_t kMostPacketsKept = 1 << 20;

Json describe_track(const AVStream& stream, size_t number) {
  const AVCodecParameters& codec = *stream.codecpar;
  const AVDictionaryEntry* language = av_dict_get(stream.metadata, "language", nullptr, 0);
  Json track{
      {"type", av_get_media_type_string(codec.codec_type)},
      {"track", number},
      {"codec", avcodec_get_name(codec.codec_id)},
      {"default", (stream.disposition & AV_DISPOSITION_DEFAULT) != 0},
      {"language",
       language != nullptr ? Json(printable(std::string_view(language->value).substr(0, 64))) : Json()}};
  if (codec.codec_type == AVMEDIA_TYPE_AUDIO) {
    track.update({{"rate", codec.sample_rate}, {"channels", codec.ch_layout.nb_channels}});
  } else if (codec.codec_type == AVMEDIA_TYPE_VIDEO) {
    const Size size =
        video::orientation_of(ffmpeg::display_matrix(stream)).apply({codec.height, codec.width});
    track.update({{"width", size.width}, {"height", size.height}});
  }
  return track;
}

Json describe_tracks(const AVFormatContext& format) {
  Json streams = Json::array();
  for (const AVStream* stream : ffmpeg::streams_of(format)) {
    const AVMediaType type = stream->codecpar->codec_type;
    if (type != AVMEDIA_TYPE_VIDEO && type != AVMEDIA_TYPE_AUDIO && type != AVMEDIA_TYPE_SUBTITLE) continue;
    const std::vector<AVStream*> tracks = ffmpeg::tracks_of(format, type);
    if (const auto found = std::ranges::find(tracks, stream); found != tracks.end())
      streams.push_back(describe_track(*stream, found - tracks.begin()));
  }
  return streams;
}

// By the header; or by the packets, where FFmpeg could only guess from the bit rate.
double duration_of_sound(ffmpeg::Input& input) {
  const AVStream& stream = input.select(AVMEDIA_TYPE_AUDIO, std::nullopt);
  const double tick = av_q2d(stream.time_base);
  if (stream.duration > 0 && input.format().duration_estimation_method != AVFMT_DURATION_FROM_BITRATE)
    return static_cast<double>(stream.duration) * tick;
  double first = INFINITY, end = -INFINITY;
  for (const ffmpeg::Packet packet = ffmpeg::make_packet(); input.read(*packet);) {
    if (packet->pts == AV_NOPTS_VALUE) continue;
    first = std::min(first, static_cast<double>(packet->pts));
    end = std::max(end, static_cast<double>(packet->pts) + static_cast<double>(packet->duration));
  }
  return std::max(end - first, 0.0) * tick;
}

Json describe_frames(const video::FrameClock& clock, const video::Survey& survey) {
  return {{"duration", clock.measured_duration()},
          {"frames", clock.frames()},
          {"fps", clock.rate()},
          {"width", survey.upright.width},
          {"height", survey.upright.height},
          {"warnings", survey.warnings}};
}

Json describe_animated_webp(int fd, std::optional<int> track) {
  const video::Survey survey = video::survey_animated_webp(fd, track);
  Json about = describe_frames(survey.counted.value(), survey);
  const Json stream{{"type", "video"},
                    {"track", 0},
                    {"codec", "webp"},
                    {"default", false},
                    {"language", nullptr},
                    {"width", survey.upright.width},
                    {"height", survey.upright.height}};
  about["streams"] = Json::array({stream});
  return about;
}

Json describe_video(MediaFile& file, std::optional<int> track) {
  auto source = std::make_unique<video::Source>(file.fd, track);
  const auto timeline = std::make_shared<video::Timeline>(scan(*source));
  std::optional<video::Survey> survey = survey_first_frame(file.fd, *timeline, std::move(source));
  if (!survey) {
    survey = survey_in_order(file.fd, *timeline);
    timeline->trusted = false;
  }
  if (survey->counted) timeline->clock = std::move(*survey->counted);
  if (timeline->pts.size() <= kMostPacketsKept) file.scan = timeline;
  return describe_frames(timeline->clock, *survey);
}

}  // namespace

std::string compute(MediaFile& file, const ProbeRecipe& recipe, Output& output) {
  output.allocate({});
  if (video::is_animated_webp(file.fd)) return describe_animated_webp(file.fd, recipe.track).dump();
  ffmpeg::Input input(file.fd);
  // An MP4's header tells all, and probing would decode frames.
  const bool is_mp4 = av_match_name("mp4", input.format().iformat->name) != 0;
  if (!is_mp4 || ffmpeg::tracks_of(input.format(), AVMEDIA_TYPE_VIDEO).empty()) input.probe_streams();
  const bool has_video = !ffmpeg::tracks_of(input.format(), AVMEDIA_TYPE_VIDEO).empty();
  if (!has_video && ffmpeg::tracks_of(input.format(), AVMEDIA_TYPE_AUDIO).empty())
    fail(SHMT_BAD_MEDIA, "the file has neither a video nor an audio stream");

  Json about{{"streams", describe_tracks(input.format())}};
  if (has_video || recipe.track) {
    about.update(describe_video(file, recipe.track));
  } else {
    about.update({{"duration", rounded_seconds(duration_of_sound(input))},
                  {"frames", 0},
                  {"fps", nullptr},
                  {"width", nullptr},
                  {"height", nullptr},
                  {"warnings", Json::array()}});
  }
  return about.dump();
}

}  // namespace shmt
