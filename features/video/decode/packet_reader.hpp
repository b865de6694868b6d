#pragma once

#include <memory>

#include "features/video/scan/timeline.hpp"

namespace shmt::video {

// Fetches the packets of a trusted timeline by number.
class PacketReader {
 public:
  virtual ~PacketReader() = default;

  // `number` is that of an entry, or follows the last one read. False if the file is not as the timeline
  // says.
  [[nodiscard]] virtual bool read(int64_t number, AVPacket& packet) = 0;
};

// `scanned` may be null. Otherwise it saves opening the file again, and may have been read to any point.
std::unique_ptr<PacketReader> open_packet_reader(int fd, const Timeline& timeline,
                                                 std::unique_ptr<Source> scanned);

}  // namespace shmt::video
