// The frames and the size that transformers' video processors choose.
#include <algorithm>
#include <cmath>

#include "features/pixels/sizing.hpp"
#include "features/video/sampling/sampling.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt::video {
namespace {

// torch.arange(0, total, total / count).int(). It makes sixteen values at a time, in two vectors that each
// start from a float32.
std::vector<int64_t> step_evenly(int64_t total, int64_t count) {
  constexpr size_t kLanes = 8;
  const double step = static_cast<double>(total) / static_cast<double>(count);
  std::vector<int64_t> frames(static_cast<size_t>(std::ceil(static_cast<double>(total) / step)));
  const size_t in_vectors = frames.size() / (2 * kLanes) * (2 * kLanes);
  for (size_t i = 0; i < frames.size(); ++i) {
    const size_t lane = i < in_vectors ? i % kLanes : 0;
    const auto start = static_cast<float>(step * static_cast<double>(i - lane));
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

int64_t count_as_processor(const VideoRecipe& recipe, int64_t total, double rate, int64_t max_frames) {
  const bool in_pairs = recipe.rules == VideoRules::kQwen2Processor;
  if (recipe.nframes)
    return in_pairs ? 2 * std::llrint(static_cast<double>(*recipe.nframes) / 2) : *recipe.nframes;
  const double wanted =
      std::max(static_cast<double>(total) / rate * recipe.fps, static_cast<double>(recipe.min_frames));
  const auto count = static_cast<int64_t>(std::min(wanted, static_cast<double>(std::min(max_frames, total))));
  return in_pairs ? count / 2 * 2 : count;
}

}  // namespace

Sampling sample_as_processor(const VideoRecipe& recipe, const FrameClock& clock, FrameClock::Range range) {
  const int64_t total = range.last - range.first + 1;
  const double rate = total == clock.frames() ? static_cast<double>(total) / clock.measured_duration()
                                              : clock.rate_in(range, recipe.end.value_or(INFINITY));
  const bool takes_all = !recipe.nframes && recipe.fps == 0;
  const int64_t count = takes_all ? total : count_as_processor(recipe, total, rate, recipe.max_frames);
  const bool is_qwen2 = recipe.rules == VideoRules::kQwen2Processor;
  if (count < 1 || count > kMaxSampledFrames || (is_qwen2 && count > total)) {
    fail(SHMT_INVALID_ARGUMENT,
         "the processor would take {} of {} frames; the limits are 1 and {} (set fps or nframes)", count,
         total, std::min(total, kMaxSampledFrames));
  }
  Sampling sampling{.frames = is_qwen2 ? step_evenly(total, count) : span_evenly(total, count),
                    .first = range.first,
                    .last = range.last};
  for (int64_t& frame : sampling.frames) frame += range.first;
  sampling.fps = static_cast<double>(sampling.frames.size()) / static_cast<double>(total) * rate;
  sampling.capped = !takes_all && count < count_as_processor(recipe, total, rate, total);
  return sampling;
}

Size size_as_processor(const VideoRecipe& recipe, Size source, int64_t frames) {
  const auto factor = static_cast<double>(recipe.image_factor), count = static_cast<double>(frames);
  const auto least_budget = static_cast<double>(least_pixel_budget(recipe.min_pixels));
  const double token_pixels = static_cast<double>(recipe.max_video_tokens.value_or(0)) * factor * factor;
  AreaBounds bounds{recipe.image_factor, static_cast<double>(recipe.min_pixels), recipe.max_pixels};
  if (recipe.rules == VideoRules::kQwen2Processor) {
    const double share = std::floor(std::floor(token_pixels * 0.9) * kFramesPerPatch / count);
    if (recipe.max_video_tokens)
      bounds.max_pixels = std::max(std::min(recipe.max_pixels, share), least_budget);
    return fit_area(source, bounds);
  }
  // Qwen3's bounds are on all frames together.
  bounds.frames = static_cast<int64_t>(round_up(frames, kFramesPerPatch));
  if (recipe.max_video_tokens)
    bounds.max_pixels =
        std::max(std::min(token_pixels, std::floor(recipe.max_pixels / count)), least_budget) * count;
  if (const double scale = factor / std::min(source.height, source.width); scale > 1)
    source = {static_cast<int>(source.height * scale), static_cast<int>(source.width * scale)};
  return fit_area(source, bounds);
}

}  // namespace shmt::video
