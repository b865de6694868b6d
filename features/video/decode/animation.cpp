// An animated WebP as a video.
#include "features/image/webp_animation.hpp"
#include "features/video/decode/job.hpp"
#include "features/video/limits.hpp"
#include "features/video/paint/painter.hpp"

namespace shmt::video {
namespace {

using image::WebpAnimation;

FrameClock clock_of(const WebpAnimation& animation, int64_t frames) {
  constexpr double kRateWithoutTimes = 10;  // as browsers play it
  const double seconds = animation.times()[frames];
  if (seconds == 0) return {frames, kRateWithoutTimes};
  return {frames,
          static_cast<double>(frames) / seconds,
          {animation.times().begin(), animation.times().begin() + frames},
          seconds};
}

// Checks what the headers say.
Survey survey_of(const WebpAnimation& animation, std::optional<int> track, Damaged damaged) {
  if (track > 0) fail(SHMT_INVALID_ARGUMENT, "option track is {}, but an animated WebP has one", *track);
  const Size size = animation.size();
  check_picture_size(size.height, size.width);
  check_duration(animation.times().back());
  Survey survey{size, clock_of(animation, std::ssize(animation.times()) - 1)};
  if (const auto& damage = animation.damage())
    survey.warnings.push_back(warn_or_refuse(damaged, "the file is damaged: " + *damage));
  return survey;
}

// Returns the number of the first frame that does not decode.
std::optional<int64_t> paint_frames(WebpAnimation& animation, const Canvas& canvas) {
  Painter painter(canvas);
  animation.rewind();
  for (int64_t frame = 0; frame <= canvas.slots.back().first; ++frame) {
    if (!animation.advance()) return frame;
    if (!canvas.slots_for(frame).empty()) painter.paint(animation.canvas(), animation.size(), frame);
  }
  return std::nullopt;
}

}  // namespace

bool is_animated_webp(int fd) { return WebpAnimation::is_one(fd); }

Survey survey_animated_webp(int fd, std::optional<int> track) {
  return survey_of(WebpAnimation(fd), track, Damaged::kUse);
}

Report paint_animated_webp(int fd, const VideoRecipe& recipe, Damaged damaged, Output& output) {
  WebpAnimation animation(fd);
  Report report{.warnings = survey_of(animation, recipe.track, damaged).warnings};
  const int64_t listed = std::ssize(animation.times()) - 1;
  for (int64_t frames = listed;;) {
    report.sampling = sample_frames(recipe, report.counted.emplace(clock_of(animation, frames)));
    const auto broken =
        paint_frames(animation, Canvas(recipe, report.sampling, animation.size(), {}, output));
    if (!broken) return report;
    frames = *broken;
    if (frames == 0) fail(SHMT_BAD_MEDIA, "no frame of the animated WebP can be decoded");
    report.warnings.push_back(
        warn_or_refuse(damaged, text("only {} of the video's {} frames can be decoded", frames, listed)));
  }
}

}  // namespace shmt::video
