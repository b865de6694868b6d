#include "features/audio/gaps.hpp"

#include <algorithm>

namespace shmt::audio {

void Gaps::add(std::optional<double> time, double length, double so_far) {
  constexpr int kSlackPackets = 3;
  constexpr double kClockDrift = 0.002;  // how far a recorder's clock may run from its sample rate
  slack_ = std::max(slack_, kSlackPackets * length);
  if (!time) {
    if (expected_time_) *expected_time_ += length;
    return;
  }
  const double gap = jump_to(*time);
  expected_time_ = *time + length;
  total_ += gap;
  if (!first_ && (gap > slack_ / 2 || total_ > slack_ + kClockDrift * so_far)) first_ = so_far;
}

}  // namespace shmt::audio
