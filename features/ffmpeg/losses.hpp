// Demuxers complain alike of a file that has lost content and of one that is only untidy: with junk or a
// partial frame at its end, joined to another, or never finished. This tells the two apart.
#pragma once

#include <optional>
#include <string>

#include "features/ffmpeg/handles.hpp"

namespace shmt::ffmpeg {

// Reads all the packets, so it is for a file that has shown a sign of trouble. Says what is missing, if the
// file states more than it has, or goes on after data that cannot be read.
// Ogg is left to walk_ogg_pages().
std::optional<std::string> find_loss(int fd, const AVStream& stream);

// By the header's count of frames, since FFmpeg fits the duration to the size of the file. 0 for none.
double stated_avi_seconds(const AVStream& stream);

}  // namespace shmt::ffmpeg
