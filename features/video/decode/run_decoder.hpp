#pragma once

#include <functional>
#include <memory>
#include <span>

#include "features/video/decode/packet_reader.hpp"
#include "features/video/headers/bitstream.hpp"

namespace shmt::video {

// The packets from an entry up to the last one that some wanted frames need.
struct Run {
  size_t entry = 0;
  std::span<const int64_t> frames;  // ascending and distinct
};

// Decodes runs in any order, with its own decoder, and checks the timeline against all it sees.
class RunDecoder {
 public:
  using Take = std::function<void(const AVFrame& frame, int64_t index)>;

  // `scanned` is as for PacketReader.
  RunDecoder(int fd, const Timeline& timeline, std::unique_ptr<Source> scanned = nullptr);

  // Hands `take` the run's frames. False if the stream is not as the timeline says, or is damaged; what was
  // taken may then be wrong.
  [[nodiscard]] bool decode(const Run& run, const Take& take);

 private:
  bool learn_headers();
  bool hides_reordering(const PacketTraits& traits) const;
  bool is_hidden_reordering_at(int64_t packet);

  const Timeline& timeline_;
  PacketReader reader_;
  Bitstream bitstream_;
  ffmpeg::Decoder decoder_;
  ffmpeg::Packet packet_ = ffmpeg::make_packet();
  ffmpeg::Frame frame_ = ffmpeg::make_frame();
  bool has_decoded_ = false;
};

}  // namespace shmt::video
