// When each frame is shown, in seconds from the first.
#pragma once

#include <cstdint>
#include <vector>

namespace shmt::video {

class FrameClock {
 public:
  FrameClock() = default;
  // `timestamps` are every frame's, in seconds and in any order; or none, if some frame lacks one.
  FrameClock(int64_t frames, double rate, std::vector<double> timestamps = {}, double measured_duration = 0);

  int64_t frames() const { return frames_; }
  double rate() const { return rate_; }
  double duration() const { return static_cast<double>(frames_) / rate_; }
  // From the first frame's start to the last one's end, where those are known.
  double measured_duration() const { return measured_duration_ > 0 ? measured_duration_ : duration(); }
  bool has_timestamps() const { return !times_.empty(); }
  double time_of(int64_t frame) const;

  struct Range {
    int64_t first;
    int64_t last;  // below `first` if there is no frame
  };
  // The frames from `start` to `end`, both included. Where the picture stands still for all that time, the
  // one that is on the screen.
  Range frames_between(double start, double end) const;
  // The range's frames a second. Its last frame counts as shown until about `end` at most.
  double rate_in(Range range, double end) const;

 private:
  int64_t frames_ = 0;
  double rate_ = 0;
  double measured_duration_ = 0;
  std::vector<double> times_;
  bool is_steady_ = true;  // each frame is about where the rate puts it
};

// The frames a second by these sorted timestamps, unless `stated_rate` is within 1% of that.
double average_rate(double stated_rate, const std::vector<double>& timestamps, double last_duration);

}  // namespace shmt::video
