#pragma once

#include <optional>

namespace shmt::audio {

// Finds where the timestamps of a sound's frames jump ahead. All is in seconds.
class Gaps {
 public:
  // For each frame, with the length of all before it.
  void add(std::optional<double> time, double length, double so_far);
  // How far from its expected place a frame with this timestamp would be.
  double jump_to(double time) const { return time - expected_time_.value_or(time); }
  // Where a timestamp is not to be believed, or a new clock starts.
  void lose_track() { expected_time_.reset(); }

  // Added up, since lost packets can each be too short to tell from jitter.
  double total() const { return total_; }
  // Where they first came to more than jitter and drift explain.
  std::optional<double> first() const { return first_; }
  // In healthy files, an encoder's delay and padding put the stated length off by up to this, and timestamps
  // jitter by half as much.
  double slack() const { return slack_; }

 private:
  std::optional<double> expected_time_;
  double total_ = 0;
  std::optional<double> first_;
  double slack_ = 0.1;
};

}  // namespace shmt::audio
