#include "features/video/sampling/shift.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace shmt::video {
namespace {

// How far the decoder has to go within one keyframe interval for the frames seen so far.
class Progress {
 public:
  explicit Progress(const Timeline& timeline) : timeline_(timeline) {}

  int64_t extra_packets(int64_t frame) const {
    const size_t entry = timeline_.entry_for(frame);
    const int64_t reached = entry == entry_ ? packet_ : timeline_.entries[entry].packet - 1;
    return std::max<int64_t>(timeline_.packets[frame] - reached, 0);
  }

  void reach(int64_t frame) {
    const size_t entry = timeline_.entry_for(frame);
    packet_ = std::max<int64_t>(entry == entry_ ? packet_ : 0, timeline_.packets[frame]);
    entry_ = entry;
  }

 private:
  const Timeline& timeline_;
  size_t entry_ = SIZE_MAX;
  int64_t packet_ = 0;
};

}  // namespace

void shift_to_cheaper_frames(Sampling& sampling, const Timeline& timeline, double max_seconds) {
  const std::vector<int64_t> wanted = sampling.frames;
  std::vector<int64_t>& chosen = sampling.frames;

  // A frame never moves past a neighbour's original position, so staying where it is always remains possible.
  Progress forwards(timeline);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const int64_t low = i == 0 ? sampling.first : std::max(wanted[i - 1], chosen[i - 1]) + 1;
    const int64_t high = i + 1 == wanted.size() ? sampling.last : wanted[i + 1] - 1;
    std::pair best(forwards.extra_packets(wanted[i]), 0.0);
    for (int64_t frame = low; frame <= high; ++frame) {
      const double distance = std::abs(timeline.clock.time_of(frame) - timeline.clock.time_of(wanted[i]));
      if (distance > max_seconds) continue;
      if (const std::pair cost(forwards.extra_packets(frame), distance); cost < best) {
        best = cost;
        chosen[i] = frame;
      }
    }
    forwards.reach(chosen[i]);
  }

  // A shift saves nothing where the original frame is decoded anyway, on the way to a later one.
  Progress backwards(timeline);
  for (size_t i = wanted.size(); i-- > 0;) {
    if (backwards.extra_packets(wanted[i]) == 0) chosen[i] = wanted[i];
    backwards.reach(chosen[i]);
  }
}

}  // namespace shmt::video
