// Which of a file's streams is meant.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "features/ffmpeg/handles.hpp"

namespace shmt::ffmpeg {

inline std::span<AVStream*> streams_of(const AVFormatContext& format) {
  return {format.streams, format.nb_streams};
}

// The streams of a type, in the file's order. Cover art does not count as video.
std::vector<AVStream*> tracks_of(const AVFormatContext& format, AVMediaType type);

// The track of that number, or else the main one. Throws BadMedia if there is none of the type, and
// InvalidArgument if there is none of the number.
AVStream& find_track(AVFormatContext& format, AVMediaType type, std::optional<int> number);

// When the main video's first frame is shown, in seconds. It takes probed streams.
std::optional<double> start_of_video(AVFormatContext& format);

}  // namespace shmt::ffmpeg
