// The frames that the video processors of GLM-4V and its successors choose.
#include <algorithm>
#include <cmath>

#include "features/video/sampling/sampling.hpp"

namespace shmt::video {
namespace {

// Item i of numpy.linspace(first, last, count).
double spaced(double first, double last, int64_t count, int64_t i) {
  if (i == 0) return first;
  return i == count - 1 ? last
                        : static_cast<double>(i) * ((last - first) / static_cast<double>(count - 1)) + first;
}

std::vector<int64_t> span_rounding_down(int64_t first, int64_t last, int64_t count) {
  std::vector<int64_t> frames(count);
  for (int64_t i = 0; i < count; ++i)
    frames[i] = static_cast<int64_t>(spaced(static_cast<double>(first), static_cast<double>(last), count, i));
  return frames;
}

// At the rate that was asked for; or for a long video, as many as that gives in max_duration.
Sampling sample_as_glm4v(const VideoRecipe& recipe, const Stretch& stretch) {
  const bool is_long = stretch.seconds > recipe.max_duration;
  const auto count = static_cast<int64_t>(is_long ? recipe.max_duration * recipe.fps
                                                  : std::max(stretch.seconds * recipe.fps, 1.0));
  // So many steps, each under half a frame, leave out no frame. They are not taken one by one.
  if (is_long ? count >= stretch.frames : count > 2 * stretch.frames + 2)
    return {span_rounding_down(0, stretch.frames - 1, stretch.frames)};
  Sampling sampling{.frames = std::vector<int64_t>(count), .capped = is_long};
  for (int64_t i = 0; i < count; ++i) {
    const double position = is_long ? spaced(0, stretch.seconds, count, i) * stretch.rate
                                    : static_cast<double>(i) * stretch.rate / recipe.fps;
    sampling.frames[i] = std::min(static_cast<int64_t>(std::ceil(position)), stretch.frames - 1);
  }
  return sampling;
}

// The first frame at or after each step, before `end`. If those are not `count`, that many at even steps.
std::vector<int64_t> walk_by_time(const Stretch& stretch, double rate, double end, int64_t count) {
  if (stretch.frames < count) return span_rounding_down(0, stretch.frames - 1, count);
  const double frame_seconds = 1 / stretch.rate;
  std::vector<int64_t> frames;
  double next = 0;
  for (int64_t frame = 0; frame < stretch.frames; ++frame) {
    if (static_cast<double>(frame) * frame_seconds < next) continue;
    frames.push_back(frame);
    next += 1 / rate;
    if (next >= end) break;
  }
  if (std::ssize(frames) == count) return frames;
  return span_rounding_down(0, std::ssize(frames) < count ? frames.back() : stretch.frames - 1, count);
}

// GLM-4.6V ignores the rate that is asked for, and goes by the video's length.
double glm46v_rate(double seconds) {
  if (seconds <= 30) return 6;
  return seconds <= 300 ? 2 : 1;
}

Sampling sample_by_time(const VideoRecipe& recipe, const Stretch& stretch) {
  constexpr double kGlm46vSeconds = 2400, kGlm46vFrames = 640;
  const bool is_glm46v = recipe.rules == VideoRules::kGlm46v;
  const double rate = is_glm46v ? glm46v_rate(stretch.seconds) : recipe.fps;
  const double most_seconds = is_glm46v ? kGlm46vSeconds : recipe.max_duration;
  const double most_frames = is_glm46v ? kGlm46vFrames : static_cast<double>(recipe.max_frames);
  const double seconds = most_seconds > 0 ? std::min(stretch.seconds, most_seconds) : stretch.seconds;
  const double count = std::min(std::floor(seconds * rate), most_frames);
  const double end =
      recipe.rules == VideoRules::kGlmga ? stretch.seconds - 1 / rate : std::floor(stretch.seconds);
  return {.frames = walk_by_time(stretch, rate, end, static_cast<int64_t>(count)),
          .capped = count < std::floor(stretch.seconds * rate)};
}

}  // namespace

Sampling sample_as_glm(const VideoRecipe& recipe, const Stretch& stretch) {
  Sampling sampling =
      recipe.rules == VideoRules::kGlm4v ? sample_as_glm4v(recipe, stretch) : sample_by_time(recipe, stretch);
  std::vector<int64_t>& frames = sampling.frames;
  frames.erase(std::unique(frames.begin(), frames.end()), frames.end());
  if (frames.size() % 2 != 0) frames.push_back(frames.back());
  return sampling;
}

}  // namespace shmt::video
