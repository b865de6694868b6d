#pragma once

#include "features/ffmpeg/input.hpp"

namespace shmt::video {

// Throws BadMedia for frames over the limit.
void check_picture_size(int height, int width);

// A file's video stream, ready to be read from its first packet.
class Source {
 public:
  // Unless FFmpeg has probed the stream, a decoder may drop frames of a stream whose timestamps are wrong.
  enum class Probing : uint8_t { kIfNeeded, kAlways };

  // Without a track, takes the main one. Throws BadMedia if there is none, or if its pictures are too large.
  Source(int fd, std::optional<int> track, Probing probing = Probing::kIfNeeded);

  int fd() const { return fd_; }
  std::optional<int> track() const { return track_; }
  ffmpeg::Input& input() { return input_; }
  AVStream& stream() { return *stream_; }

  // Whether Input::read_without_payload() can list the packets.
  bool has_packet_table() const { return has_packet_table_; }

  bool is_avi() const { return is_avi_; }
  // Whether it has no container, and so no timestamps.
  bool is_bare() const { return (input_.format().iformat->flags & AVFMT_NOTIMESTAMPS) != 0; }

  // Whether the demuxer itself notices every file that is cut short.
  bool reports_truncation() const { return is_mp4_or_matroska_; }

 private:
  int fd_;
  std::optional<int> track_;
  ffmpeg::Input input_;
  AVStream* stream_ = nullptr;
  bool is_mp4_or_matroska_;
  bool is_avi_;
  bool has_packet_table_ = false;
};

// What a source that has been read to its end lacks. `last_frame` is the time of the last frame that was
// found, in seconds.
std::optional<std::string> describe_missing_frames(Source& source, int64_t packets,
                                                   std::optional<double> last_frame, double rate);

}  // namespace shmt::video
