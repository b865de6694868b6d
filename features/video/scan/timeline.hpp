// Which packets a stream has, when they are shown, and where decoding can start. Nothing is decoded for it.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "features/video/scan/frame_clock.hpp"
#include "features/video/scan/orientation.hpp"
#include "features/video/scan/source.hpp"
#include "features/video/scan/stream_start.hpp"

namespace shmt::video {

// Packets are numbered in the file's order, frames in display order.
struct Timeline {
  struct Entry {
    int64_t packet = 0;
    int64_t pts = 0;  // above that of every earlier packet
    int64_t file_offset = 0;
  };

  std::deque<int64_t> pts;  // of each packet, and good only for order; a deque grows without a second copy
  std::vector<bool> shown;  // of each packet
  std::vector<uint32_t> packets;  // of each frame; empty unless `trusted`
  std::vector<Entry> entries;

  // Of each packet, where the file stores packets as they are; otherwise empty.
  std::deque<int64_t> offsets;
  std::deque<int32_t> sizes;

  std::optional<int> track;  // as it was asked for
  ffmpeg::CodecParameters codec;
  AVRational time_base{};
  Orientation orientation;  // as the container has it

  bool trusted = false;  // each shown packet should give one frame, in the order of the timestamps
  int64_t shown_packets = 0;
  FrameClock clock;       // its frames are a guess unless `trusted`
  int reorder_depth = 0;  // the most packets that precede one and are shown after it
  StreamStart start;
  std::optional<std::string> trouble;  // the demuxer's first complaint, which may be harmless
  std::optional<std::string> damage;   // what the file lacks

  // The last entry from which `frame` can be decoded.
  size_t entry_for(int64_t frame) const;
};

// Reads `source` to its end. Throws BadMedia for a video over the limits.
Timeline scan(Source& source);

}  // namespace shmt::video
