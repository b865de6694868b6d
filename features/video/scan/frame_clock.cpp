#include "features/video/scan/frame_clock.hpp"

#include <algorithm>
#include <cmath>

namespace shmt::video {
namespace {

// A time that was rounded for the metadata still names its frame.
constexpr double kSameTime = 1e-6;

}  // namespace

FrameClock::FrameClock(int64_t frames, double rate, std::vector<double> timestamps, double measured_duration)
    : frames_(frames), rate_(rate), measured_duration_(measured_duration), times_(std::move(timestamps)) {
  constexpr double kJitterFrames = 0.25;
  std::ranges::sort(times_);
  const double origin = times_.empty() ? 0 : times_.front();
  for (size_t frame = 0; frame < times_.size(); ++frame) {
    times_[frame] -= origin;
    if (std::abs(times_[frame] * rate_ - static_cast<double>(frame)) > kJitterFrames) is_steady_ = false;
  }
}

double FrameClock::time_of(int64_t frame) const {
  return has_timestamps() ? times_[frame] : static_cast<double>(frame) / rate_;
}

FrameClock::Range FrameClock::frames_between(double start, double end) const {
  if (is_steady_) {
    return {static_cast<int64_t>(std::ceil(std::min(start, duration()) * rate_)),
            std::min(frames_ - 1, static_cast<int64_t>(std::min(end, duration()) * rate_))};
  }
  Range range{std::ranges::lower_bound(times_, start - kSameTime) - times_.begin(),
              std::ranges::upper_bound(times_, end + kSameTime) - times_.begin() - 1};
  if (range.first > range.last && (range.first < frames_ || start < duration())) range.first = range.last;
  return range;
}

double FrameClock::rate_in(Range range, double end) const {
  const int64_t count = range.last - range.first + 1;
  if (is_steady_ || count == frames_) return rate_;
  const double after_last =
      range.last + 1 < frames_ ? times_[range.last + 1] : std::max(duration(), times_.back());
  const double seconds = std::min(after_last, end + 1 / rate_) - times_[range.first];
  return seconds > 0 ? static_cast<double>(count) / seconds : rate_;
}

double average_rate(double stated_rate, const std::vector<double>& timestamps, double last_duration) {
  constexpr double kTolerance = 0.01;
  constexpr double kRoundingSeconds = 0.002;  // many containers count in milliseconds
  if (timestamps.empty() || timestamps.back() == timestamps.front()) return stated_rate;
  const auto frames = static_cast<double>(timestamps.size());
  const double span = timestamps.back() - timestamps.front();
  const double duration = span + (last_duration > 0 ? last_duration : span / (frames - 1));
  const auto fits = [&](double count, double seconds) {
    return std::abs(count / stated_rate - seconds) <= kTolerance * seconds + kRoundingSeconds;
  };
  // Containers differ in whether they keep the last frame's duration, and headers in whether they count it.
  return fits(frames - 1, span) || fits(frames, duration) ? stated_rate : frames / duration;
}

}  // namespace shmt::video
