// The frames and the size that transformers' video processors choose.
#include <algorithm>
#include <cmath>

#include "features/pixels/area_sizing.hpp"
#include "features/pixels/sizing.hpp"
#include "features/video/sampling/sampling.hpp"
#include "libshm/base/error.hpp"

namespace shmt::video {
namespace {

// torch.arange(shift * step, total, step).int(), for a step of total / count. It makes sixteen values at a
// time, in two vectors that each start from a float32.
std::vector<int64_t> step_evenly(int64_t total, double count, double shift = 0) {
  constexpr size_t kLanes = 8;
  const double step = static_cast<double>(total) / count, first = shift * step;
  std::vector<int64_t> frames(static_cast<size_t>(std::ceil((static_cast<double>(total) - first) / step)));
  const size_t in_vectors = frames.size() / (2 * kLanes) * (2 * kLanes);
  for (size_t i = 0; i < frames.size(); ++i) {
    const size_t lane = i < in_vectors ? i % kLanes : 0;
    const auto start = static_cast<float>(first + step * static_cast<double>(i - lane));
    const auto value = static_cast<float>(std::fma(step, static_cast<double>(lane), start));
    frames[i] = std::min(static_cast<int64_t>(value), total - 1);
  }
  return frames;
}

// numpy.linspace(0, total - 1, count).round()
std::vector<int64_t> span_evenly(int64_t total, int64_t count) {
  const double step = static_cast<double>(total - 1) / static_cast<double>(std::max<int64_t>(count - 1, 1));
  std::vector<int64_t> frames(count);
  for (int64_t i = 0; i < count; ++i) frames[i] = std::llrint(static_cast<double>(i) * step);
  return frames;
}

// Frame i of `count` is i * total / count.
std::vector<int64_t> divide_evenly(int64_t total, int64_t count) {
  std::vector<int64_t> frames(count);
  for (int64_t i = 0; i < count; ++i) frames[i] = i * total / count;
  return frames;
}

// Only Ernie's need not be a whole number.
double count_as_processor(const VideoRecipe& recipe, const Stretch& stretch, int64_t max_frames) {
  const auto total = static_cast<double>(stretch.frames);
  const double group = recipe.rules == VideoRules::kQwen2Processor ? recipe.patches.frames : 1;
  if (recipe.nframes) return group * std::rint(static_cast<double>(*recipe.nframes) / group);
  const double wanted = recipe.fps > 0 ? total / stretch.rate * recipe.fps : total;
  if (recipe.rules == VideoRules::kPlain) return std::max(std::floor(wanted), 1.0);
  if (recipe.rules == VideoRules::kInternVl) return std::floor(wanted);
  const double count = std::min(
      {std::max(wanted, static_cast<double>(recipe.min_frames)), static_cast<double>(max_frames), total});
  return recipe.rules == VideoRules::kErnie ? count : std::floor(count / group) * group;
}

void check_count(double count, int64_t total, int64_t least, int64_t most) {
  if (count >= static_cast<double>(least) && count <= static_cast<double>(most)) return;
  fail(SHMT_INVALID_ARGUMENT,
       "the processor would take {} of {} frames; the limits are {} and {} (set fps or nframes)", count,
       total, least, most);
}

Sampling sample_stretch(const VideoRecipe& recipe, const Stretch& stretch) {
  const int64_t total = stretch.frames, most = std::min(total, kMaxSampledFrames);
  if (!recipe.nframes && recipe.fps == 0 && !recipe.thins_all_frames) {
    check_count(static_cast<double>(total), total, 1, most);
    return {divide_evenly(total, total)};
  }
  if (is_glm(recipe.rules)) {
    Sampling sampling = sample_as_glm(recipe, stretch);
    check_count(static_cast<double>(sampling.frames.size()), total, 1, kMaxSampledFrames);
    return sampling;
  }
  const double count = count_as_processor(recipe, stretch, recipe.max_frames);
  check_count(count, total, 1, recipe.rules == VideoRules::kQwen3Processor ? kMaxSampledFrames : most);
  if (recipe.rules == VideoRules::kErnie && recipe.nframes)
    check_count(count, total, recipe.min_frames, recipe.max_frames);
  Sampling sampling{.capped = count < count_as_processor(recipe, stretch, total)};
  if (recipe.rules == VideoRules::kQwen3Processor) {
    sampling.frames = span_evenly(total, static_cast<int64_t>(count));
  } else if (recipe.rules == VideoRules::kPlain) {
    sampling.frames = divide_evenly(total, static_cast<int64_t>(count));
  } else {
    sampling.frames = step_evenly(total, count, recipe.rules == VideoRules::kInternVl ? 0.5 : 0);
  }
  return sampling;
}

// The upper bound on the area: of one frame, or for AreaRule::kGlm of all.
double most_pixels(const VideoRecipe& recipe, double frames) {
  if (recipe.area_rule == AreaRule::kQwenShared) return std::floor(recipe.max_pixels / frames);
  if (!recipe.max_video_tokens) return recipe.max_pixels;
  const auto least = static_cast<double>(least_pixel_budget(recipe.min_pixels));
  const auto token_pixels =
      static_cast<double>(*recipe.max_video_tokens * recipe.image_factor * recipe.image_factor);
  if (recipe.area_rule == AreaRule::kGlm)
    return std::max(std::min(token_pixels, std::floor(recipe.max_pixels / frames)), least) * frames;
  const double share = std::floor(std::floor(token_pixels * 0.9) * kFramesPerPatch / frames);
  return std::max(std::min(recipe.max_pixels, share), least);
}

}  // namespace

Sampling sample_as_processor(const VideoRecipe& recipe, const FrameClock& clock, FrameClock::Range range) {
  const int64_t total = range.last - range.first + 1;
  const bool is_whole = total == clock.frames();
  const double rate = is_whole ? static_cast<double>(total) / clock.measured_duration()
                               : clock.rate_in(range, recipe.end.value_or(INFINITY));
  const double seconds = is_whole ? clock.measured_duration() : static_cast<double>(total) / rate;
  Sampling sampling = sample_stretch(recipe, {total, rate, seconds});
  sampling.first = range.first;
  sampling.last = range.last;
  for (int64_t& frame : sampling.frames) frame += range.first;
  sampling.fps = static_cast<double>(sampling.frames.size()) / static_cast<double>(total) * rate;
  return sampling;
}

Fitting fit_as_processor(const VideoRecipe& recipe, Size source, int64_t frames) {
  if (const std::optional<WholeFrames>& whole = recipe.whole_frames) {
    const Size size = apply_size_rule(whole->size, source);
    return centre_crop(size, whole->crop.value_or(size), false);
  }
  return fit_area(source, {recipe.area_rule, recipe.image_factor, static_cast<double>(recipe.min_pixels),
                           most_pixels(recipe, static_cast<double>(frames)), frames, recipe.patches.frames,
                           recipe.max_frame_pixels});
}

}  // namespace shmt::video
