#pragma once

#include <optional>
#include <string>

namespace shmt::ffmpeg {

struct Continuity {
  std::optional<std::string> loss;
  bool others_skip = false;  // the counter of another stream, which shows a loss of 16 packets or a multiple
  bool is_joined = false;    // of several files
};

// Follows the continuity counter of one stream of an MPEG-TS file, whose packets have `unit` bytes. FFmpeg
// does too, but reports a place where two files were joined, and a last partial frame, as it does a loss.
Continuity check_continuity(int fd, int unit, int pid);

}  // namespace shmt::ffmpeg
