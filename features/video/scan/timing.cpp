#include "features/video/scan/timing.hpp"

#include <algorithm>

#include "features/ffmpeg/versions.hpp"
#include "features/video/limits.hpp"

namespace shmt::video {

void Timing::add(const AVPacket& packet) {
  ++packets_;
  // AVI has only decoding times, but one for every packet.
  const int64_t own_ticks = source_.is_avi() ? packet.dts : packet.pts;
  if (own_ticks == AV_NOPTS_VALUE) all_are_stamped_ = false;
  const int64_t ticks = own_ticks != AV_NOPTS_VALUE ? own_ticks : packet.dts;
  if (ticks == AV_NOPTS_VALUE) return;
  times_.push_back(seconds(static_cast<double>(ticks)));
  if (times_.size() > 1 && times_.back() < last_time_) return;
  last_time_ = times_.back();
  // An AVI's last frame has no duration of its own.
  last_duration_ = source_.is_avi() ? 0 : seconds(static_cast<double>(packet.duration));
  end_time_ = seconds(static_cast<double>(ticks) + static_cast<double>(packet.duration));
}

// In this order, as torchcodec has it, so that a model's frames are counted from the very same rate.
double Timing::seconds(double ticks) const {
  const AVRational tick = source_.stream().time_base;
  return ticks * tick.num / tick.den;
}

std::optional<double> Timing::last_time() const {
  return times_.empty() ? std::nullopt : std::optional(last_time_);
}

FrameClock Timing::finish(Decodable decodable, bool is_damaged) && {
  const double stated = stated_rate();
  if (!all_are_stamped_ || decodable.frames == 0 || jumps(is_damaged)) return {decodable.frames, stated};
  const bool is_measured = !source_.is_avi() && end_time_ > last_time_ && decodable.frames == packets_;
  const double duration = is_measured ? end_time_ - std::ranges::min(times_) : 0;
  if (source_.is_avi()) undo_decoder_delay();
  std::ranges::sort(times_);
  const double rate = average_rate(stated, times_, last_duration_);
  times_.erase(times_.begin(), times_.begin() + decodable.lost_at_start);
  times_.resize(decodable.frames);
  return {decodable.frames, rate, std::move(times_), duration};
}

double Timing::stated_rate() const {
  constexpr double kFfmpegDefault = 25;
  const AVStream& stream = source_.stream();
  const auto is_rate = [](AVRational rate) { return rate.num > 0 && rate.den > 0; };
  // For a stream with no container, FFmpeg's average rate is only its default.
  if (const AVRational coded = ffmpeg::coded_frame_rate(stream); source_.is_bare() && is_rate(coded))
    return av_q2d(coded);
  if (is_rate(stream.avg_frame_rate)) return av_q2d(stream.avg_frame_rate);
  if (const double span = times_.empty() ? 0 : last_time_ - std::ranges::min(times_); span > 0)
    return static_cast<double>(packets_ - 1) / span;
  return is_rate(stream.r_frame_rate) ? av_q2d(stream.r_frame_rate) : kFfmpegDefault;
}

// A frame is shown at the decoding time of the packet that brings it out. The last ones follow at the last
// step.
void Timing::undo_decoder_delay() {
  const int delay = source_.stream().codecpar->video_delay;
  if (std::ssize(times_) < delay + 2) return;
  const double step = times_.back() - times_[times_.size() - 2];
  for (int i = 0; i < delay; ++i) times_.push_back(times_.back() + step);
  times_.erase(times_.begin(), times_.begin() + delay);
}

// Whether the timestamps are not of one clock, as where files were joined or a timestamp is corrupt.
bool Timing::jumps(bool is_damaged) const {
  constexpr double kLongestLossSeconds = 10;
  const double longest_step = is_damaged ? kLongestLossSeconds : kMaxHours * 3600;
  for (size_t i = 1; i < times_.size(); ++i) {
    if (times_[i] - times_[i - 1] > longest_step) return true;
    if (i >= kImpossibleReorderDepth && times_[i] < times_[i - kImpossibleReorderDepth] &&
        std::all_of(&times_[i - kImpossibleReorderDepth], &times_[i],
                    [&](double time) { return time > times_[i]; }))
      return true;
  }
  return false;
}

}  // namespace shmt::video
