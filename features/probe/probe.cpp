extern "C" {
#include <libavutil/pixdesc.h>
}

#include <nlohmann/json.hpp>

#include "features/compute.hpp"
#include "features/ffmpeg/tracks.hpp"
#include "features/ffmpeg/versions.hpp"
#include "features/image/decoder.hpp"
#include "features/probe/image_probe.hpp"
#include "features/probe/prediction.hpp"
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

Json describe_frames(const video::FrameClock& clock, const video::Survey& survey, const ProbeRecipe& recipe) {
  Json about{{"duration", clock.measured_duration()},
             {"frames", clock.frames()},
             {"fps", clock.rate()},
             {"width", survey.upright.width},
             {"height", survey.upright.height},
             {"warnings", survey.warnings}};
  if (!recipe.request.empty()) about.update(probe::predict_video(recipe.request, survey.upright, clock));
  return about;
}

Json describe_animated_webp(int fd, const ProbeRecipe& recipe) {
  const video::Survey survey = video::survey_animated_webp(fd, recipe.track);
  Json about = describe_frames(survey.counted.value(), survey, recipe);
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

// How the order of the packets relates to that of the frames.
const char* packet_order(const video::Timeline& timeline) {
  if (!timeline.trusted) return "unknown";
  for (size_t i = 0; i < timeline.entries.size(); ++i) {
    const video::Timeline::Entry& entry = timeline.entries[i];
    const auto end = i + 1 < timeline.entries.size() ? timeline.pts.begin() + timeline.entries[i + 1].packet
                                                     : timeline.pts.end();
    if (*std::min_element(timeline.pts.begin() + entry.packet, end) < entry.pts) return "open";
  }
  return timeline.reorder_depth > 0 ? "closed" : "shown";
}

Json describe_video(MediaFile& file, const ProbeRecipe& recipe) {
  auto source = std::make_unique<video::Source>(file.fd, recipe.track);
  const auto timeline = std::make_shared<video::Timeline>(scan(*source));
  std::optional<video::Survey> survey = survey_first_frame(file.fd, *timeline, std::move(source));
  if (!survey) {
    survey = survey_in_order(file.fd, *timeline);
    timeline->trusted = false;
  }
  if (survey->counted) timeline->clock = std::move(*survey->counted);
  if (timeline->pts.size() <= kMostPacketsKept) file.scan = timeline;
  Json about = describe_frames(timeline->clock, *survey, recipe);
  if (const char* name = av_get_pix_fmt_name(survey->pixel_format)) about["pixel_format"] = name;
  about["packet_order"] = packet_order(*timeline);
  return about;
}

Json describe_streams(MediaFile& file, const ProbeRecipe& recipe) {
  if (video::is_animated_webp(file.fd)) return describe_animated_webp(file.fd, recipe);
  ffmpeg::Input input(file.fd);
  // An MP4's header tells all, and probing would decode frames.
  const bool is_mp4 = av_match_name("mp4", input.format().iformat->name) != 0;
  if (!is_mp4 || ffmpeg::tracks_of(input.format(), AVMEDIA_TYPE_VIDEO).empty()) input.probe_streams();
  const bool has_video = !ffmpeg::tracks_of(input.format(), AVMEDIA_TYPE_VIDEO).empty();
  if (!has_video && ffmpeg::tracks_of(input.format(), AVMEDIA_TYPE_AUDIO).empty())
    fail(SHMT_BAD_MEDIA, "the file has neither a video nor an audio stream");

  const std::string_view demuxers = input.format().iformat->name;
  Json about{{"container", demuxers.substr(0, demuxers.find(','))},
             {"streams", describe_tracks(input.format())}};
  if (has_video || recipe.track) {
    about.update(describe_video(file, recipe));
  } else if (!recipe.request.empty()) {
    fail(SHMT_INVALID_ARGUMENT,
         "a probe takes a preset for an image or a video, and the file has only sound");
  } else {
    about.update({{"duration", rounded_seconds(duration_of_sound(input))},
                  {"frames", 0},
                  {"fps", nullptr},
                  {"width", nullptr},
                  {"height", nullptr},
                  {"warnings", Json::array()}});
  }
  return about;
}

// Nothing if the file is not a video or a sound.
std::optional<Json> streams_if_any(MediaFile& file, const ProbeRecipe& recipe) {
  try {
    return describe_streams(file, recipe);
  } catch (const Error& error) {
    if (error.status() != SHMT_BAD_MEDIA) throw;
    return std::nullopt;
  }
}

Json describe_as_image(const probe::ImageAnswer& image, const ProbeRecipe& recipe) {
  const Size size = recipe.source_size.value_or(image.upright);
  Json about{{"width", size.width}, {"height", size.height}, {"format", image.format}};
  if (!recipe.request.empty()) about.update(probe::predict_image(recipe.request, size));
  return about;
}

// Of a file that starts as an image does, and may still be a video.
Json describe_either(MediaFile& file, const ProbeRecipe& recipe) {
  probe::ImageAnswer image;
  try {
    image = probe::describe_image(file.fd);
  } catch (const Error&) {
    // The first bytes of some images are also those of some streams.
    if (std::optional<Json> streams = recipe.request.empty() ? streams_if_any(file, recipe) : std::nullopt)
      return *streams;
    throw;
  }
  if (image.is_motion_jpeg || (image.is_animation && recipe.request.empty())) {
    if (std::optional<Json> streams = streams_if_any(file, recipe)) {
      if (image.is_animation) (*streams)["format"] = image.format;
      return *streams;
    }
  }
  return describe_as_image(image, recipe);
}

}  // namespace

std::string compute(MediaFile& file, const ProbeRecipe& recipe, Output& output) {
  output.allocate({});
  if (recipe.kind == ProbeRecipe::Kind::kImage)
    return describe_as_image(probe::describe_image(file.fd), recipe).dump();
  if (recipe.kind == ProbeRecipe::Kind::kAny && image::is_image(file.fd))
    return describe_either(file, recipe).dump();
  return describe_streams(file, recipe).dump();
}

}  // namespace shmt
