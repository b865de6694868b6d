// From the timestamps of a stream's packets to the clock of its frames.
#pragma once

#include <optional>
#include <vector>

#include "features/video/scan/frame_clock.hpp"
#include "features/video/scan/source.hpp"

namespace shmt::video {

class Timing {
 public:
  explicit Timing(Source& source) : source_(source) {}

  // For each packet that shows a frame, in the file's order.
  void add(const AVPacket& packet);

  // In seconds on the container's clock, if any packet has a time.
  std::optional<double> last_time() const;

  // The clock of `frames` frames; the packets before the first and after the last of them do not decode.
  struct Decodable {
    int64_t frames;
    int64_t lost_at_start;
  };
  FrameClock finish(Decodable decodable, bool is_damaged) &&;

 private:
  double seconds(double ticks) const;
  double stated_rate() const;
  void undo_decoder_delay();
  bool jumps(bool is_damaged) const;

  Source& source_;
  std::vector<double> times_;  // of the packets that have one
  int64_t packets_ = 0;
  bool all_are_stamped_ = true;
  double last_time_ = 0;
  double last_duration_ = 0;
  double end_time_ = 0;
};

}  // namespace shmt::video
