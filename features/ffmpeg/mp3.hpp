// An MP3 has no container, so FFmpeg passes tags and broken frames on as packets like any other.
#pragma once

#include <cstdint>
#include <span>

#include "features/ffmpeg/handles.hpp"
#include "features/file_bytes.hpp"

namespace shmt::ffmpeg {

bool starts_with_tag(const AVPacket& packet);

// Of the ID3v2 tag that starts with these bytes, and may go on beyond them; or 0.
int64_t id3_tag_size(std::span<const uint8_t> bytes);

// Where the ID3v2 tags at the start of a file of any format end.
int64_t end_of_id3_tags(FileBytes& file);

// Follows the packets of an MP3, to tell how it ends.
class Mp3End {
 public:
  void add(const AVPacket& packet);
  // Whether only tags or a little junk follow a whole frame. In an unfinished download, the junk is as large
  // as the sound that is missing, of which `missing` is the ratio to what is there.
  bool is_whole(double missing) const;

 private:
  int64_t frame_bytes_ = 0;
  int64_t rest_bytes_ = 0;  // after the last whole frame
  bool is_rest_a_frame_ = false;
  bool is_last_a_tag_ = false;
};

}  // namespace shmt::ffmpeg
