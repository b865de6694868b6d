#pragma once

#include <functional>
#include <memory>
#include <span>

#include "daemon/media/video/bitstream.hpp"
#include "daemon/media/video/timeline.hpp"

namespace shmt::video {

// The packets from an entry up to the last one that some wanted frames need.
struct Run {
  size_t entry = 0;
  std::span<const int64_t> frames;  // ascending and distinct
};

// Decodes runs in any order, with its own demuxer and decoder, and checks the timeline against all it sees.
class RunDecoder {
 public:
  using Take = std::function<void(const AVFrame& frame, int64_t index)>;

  // `source` may have been read to any point.
  RunDecoder(int fd, std::unique_ptr<Source> source, const Timeline& timeline);

  // Hands `take` the run's frames. False if the stream is not as the timeline says, or is damaged; what was
  // taken may then be wrong.
  [[nodiscard]] bool decode(const Run& run, const Take& take);

  const AVStream& stream() const { return source_->stream(); }

 private:
  bool read_entry(size_t entry);
  bool seek(const Timeline::Entry& entry);
  bool read_forward_to(const Timeline::Entry& entry);
  bool read_next();
  bool learn_headers();
  bool hides_reordering(const PacketTraits& traits) const;
  bool next_hides_reordering();

  int fd_;
  const Timeline& timeline_;
  std::unique_ptr<Source> source_;
  Bitstream bitstream_;
  ffmpeg::Decoder decoder_;
  ffmpeg::Packet packet_ = ffmpeg::make_packet();
  ffmpeg::Frame frame_ = ffmpeg::make_frame();
  int64_t position_ = -1;  // the number of `packet_`; -1 before the first run
  bool seeks_work_ = true;
};

}  // namespace shmt::video
