// An MP3 has no container, so FFmpeg passes tags and broken frames on as packets like any other.
#pragma once

#include <cstdint>
#include <span>

#include "features/ffmpeg/handles.hpp"

namespace shmt::ffmpeg {

bool starts_with_tag(const AVPacket& packet);

// Of the ID3v2 tag that starts with these bytes, and may go on beyond them; or 0.
int64_t id3_tag_size(std::span<const uint8_t> bytes);

bool is_whole_mp3_frame(const AVPacket& packet);

}  // namespace shmt::ffmpeg
