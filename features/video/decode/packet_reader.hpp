#pragma once

#include <memory>

#include "features/video/scan/timeline.hpp"

namespace shmt::video {

// Fetches the packets of a trusted timeline by number.
class PacketReader {
 public:
  // `scanned` may be null. Otherwise it saves opening the file again, and may have been read to any point.
  PacketReader(int fd, const Timeline& timeline, std::unique_ptr<Source> scanned);

  // `number` is that of an entry, or follows the last one read. False if the file is not as the timeline
  // says.
  [[nodiscard]] bool read(int64_t number, AVPacket& packet);

 private:
  bool find_entry(int64_t number, AVPacket& packet);
  bool seek(const Timeline::Entry& entry);
  bool read_forward_to(const Timeline::Entry& entry, AVPacket& packet);

  int fd_;
  const Timeline& timeline_;
  int64_t next_;                    // the number of the packet that the demuxer gives next
  std::unique_ptr<Source> source_;  // null where the timeline says where the packets lie
  bool seeks_work_ = true;
};

}  // namespace shmt::video
