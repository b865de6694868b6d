#include "features/ffmpeg/tracks.hpp"

#include <algorithm>
#include <string_view>
#include <tuple>

#include "libshm/base/error.hpp"

namespace shmt::ffmpeg {
namespace {

// The ffmpeg command's order, in which the first of equals wins. libavformat's own would go by bit rate.
auto rank_of_sound(const AVStream* stream) {
  const bool has_packets = (stream->event_flags & AVSTREAM_EVENT_FLAG_NEW_PACKETS) != 0;
  const bool is_default = (stream->disposition & AV_DISPOSITION_DEFAULT) != 0;
  return std::tuple(has_packets, is_default, stream->codecpar->ch_layout.nb_channels);
}

bool is_animated_avif(const AVFormatContext& format) {
  const AVDictionaryEntry* brand = av_dict_get(format.metadata, "major_brand", nullptr, 0);
  return brand != nullptr && std::string_view(brand->value) == "avis";
}

}  // namespace

std::vector<AVStream*> tracks_of(const AVFormatContext& format, AVMediaType type) {
  std::vector<AVStream*> tracks;
  for (AVStream* stream : streams_of(format)) {
    const bool is_cover_art = (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0;
    if (stream->codecpar->codec_type == type && !is_cover_art) tracks.push_back(stream);
  }
  return tracks;
}

AVStream& find_track(AVFormatContext& format, AVMediaType type, std::optional<int> number) {
  const std::vector<AVStream*> tracks = tracks_of(format, type);
  const char* kind = av_get_media_type_string(type);
  if (tracks.empty()) fail(SHMT_BAD_MEDIA, "the file has no {} stream", kind);
  if (number && *number >= std::ssize(tracks)) {
    fail(SHMT_INVALID_ARGUMENT, "option track is {}, but the file's {} tracks are numbered 0 to {}", *number,
         kind, tracks.size() - 1);
  }
  if (number) return *tracks[*number];
  if (type == AVMEDIA_TYPE_AUDIO) return **std::ranges::max_element(tracks, {}, rank_of_sound);
  // Its colours follow a still picture and precede its alpha, which FFmpeg takes if that has more bits.
  const auto moving =
      std::ranges::find_if(tracks, [](const AVStream* track) { return track->nb_frames > 1; });
  if (is_animated_avif(format) && moving != tracks.end()) return **moving;
  const auto best =
      std::ranges::find(tracks, av_find_best_stream(&format, type, -1, -1, nullptr, 0), &AVStream::index);
  return best != tracks.end() ? **best : *tracks.front();
}

std::optional<double> start_of_video(AVFormatContext& format) {
  if (tracks_of(format, AVMEDIA_TYPE_VIDEO).empty()) return std::nullopt;
  const AVStream& video = find_track(format, AVMEDIA_TYPE_VIDEO, std::nullopt);
  // AVI has no presentation times, and starts each stream at 0.
  if (video.start_time == AV_NOPTS_VALUE)
    return av_match_name("avi", format.iformat->name) != 0 ? std::optional(0.0) : std::nullopt;
  return static_cast<double>(video.start_time) * av_q2d(video.time_base);
}

}  // namespace shmt::ffmpeg
