#include "features/video/sampling/sampling.hpp"

#include <algorithm>
#include <cmath>

#include "features/pixels/area_sizing.hpp"
#include "features/pixels/sizing.hpp"
#include "features/video/limits.hpp"
#include "libshm/base/error.hpp"

namespace shmt::video {
namespace {

int64_t frame_count(const VideoRecipe& recipe, int64_t available, double rate, int64_t max_frames) {
  if (recipe.nframes) {
    if (*recipe.nframes > std::max<int64_t>(available, 2)) {
      fail(SHMT_INVALID_ARGUMENT, "nframes is {}, but there are only {} frames (lower it, or use fps)",
           *recipe.nframes, available);
    }
    return *recipe.nframes;
  }
  const double wanted =
      std::max(static_cast<double>(available) / rate * recipe.fps, static_cast<double>(recipe.min_frames));
  const double count = std::min(wanted, static_cast<double>(std::min(max_frames, available)));
  return std::max<int64_t>(static_cast<int64_t>(count) / 2 * 2, 2);
}

// torch.linspace(first, last, count).round(): float32, fused, and each half from its own end.
std::vector<int64_t> spread_evenly(int64_t first, int64_t last, int64_t count) {
  const auto from = static_cast<float>(first);
  const auto to = static_cast<float>(last);
  const float step = (to - from) / static_cast<float>(count - 1);
  std::vector<int64_t> frames(count);
  for (int64_t i = 0; i < count; ++i) {
    frames[i] = std::llrint(i < count / 2 ? std::fma(step, static_cast<float>(i), from)
                                          : std::fma(-step, static_cast<float>(count - 1 - i), to));
  }
  return frames;
}

Sampling sample_indices(const std::vector<int64_t>& indices, const FrameClock& clock) {
  const auto [first, last] = std::ranges::minmax(indices);
  if (last >= clock.frames()) {
    fail(SHMT_INVALID_ARGUMENT, "option indices holds {}, but the video's frames are numbered 0 to {}", last,
         clock.frames() - 1);
  }
  const double share = static_cast<double>(indices.size()) / static_cast<double>(last - first + 1);
  return {indices, first, last, share * clock.rate_in({first, last}, clock.time_of(last))};
}

double pixel_budget(const VideoRecipe& recipe, int64_t frames) {
  if (!recipe.total_pixels) return recipe.max_pixels;
  const double share = *recipe.total_pixels / static_cast<double>(frames) * kFramesPerPatch;
  return std::min(recipe.max_pixels,
                  std::max(share, static_cast<double>(least_pixel_budget(recipe.min_pixels))));
}

Size size_as_utilities(const VideoRecipe& recipe, Size source, int64_t frames) {
  const double h = source.height;
  const double w = source.width;
  if (std::max(h, w) / std::min(h, w) > kMaxAspectRatio) {
    fail(SHMT_BAD_MEDIA, "the video is {}x{}, an aspect ratio over the limit of {} (crop or pad it)",
         source.width, source.height, kMaxAspectRatio);
  }
  const auto factor = static_cast<double>(recipe.image_factor);
  const auto min_pixels = static_cast<double>(recipe.min_pixels);
  const double max_pixels = pixel_budget(recipe, frames);
  const auto in_pixels = [&](double rows, double columns) {
    return Size{static_cast<int>(std::max(rows, 1.0) * factor),
                static_cast<int>(std::max(columns, 1.0) * factor)};
  };

  const Size nearest = in_pixels(std::rint(h / factor), std::rint(w / factor));
  const double shrink = std::sqrt(h * w / max_pixels);
  const Size largest = in_pixels(std::floor(h / shrink / factor), std::floor(w / shrink / factor));
  if (static_cast<double>(nearest.pixels()) > max_pixels) return largest;
  if (min_pixels > max_pixels) return largest.pixels() > nearest.pixels() ? largest : nearest;
  if (nearest.pixels() < recipe.min_pixels) {
    const double grow = std::sqrt(min_pixels / (h * w));
    return in_pixels(std::ceil(h * grow / factor), std::ceil(w * grow / factor));
  }
  return nearest;
}

Fitting fit_by_rules(const VideoRecipe& recipe, Size source, int64_t frames) {
  if (recipe.rules == VideoRules::kQwenUtilities) return {size_as_utilities(recipe, source, frames)};
  return fit_as_processor(recipe, source, frames);
}

}  // namespace

Sampling sample_frames(const VideoRecipe& recipe, const FrameClock& clock) {
  if (!recipe.indices.empty()) return sample_indices(recipe.indices, clock);
  const double end = recipe.end.value_or(INFINITY);
  const FrameClock::Range range = clock.frames_between(recipe.start, end);
  if (range.first > range.last) {
    fail(SHMT_INVALID_ARGUMENT,
         "no frame lies between start ({} s) and end: the video has {} frames in {:.2f} s", recipe.start,
         clock.frames(), clock.duration());
  }
  if (recipe.rules != VideoRules::kQwenUtilities) return sample_as_processor(recipe, clock, range);
  const int64_t available = range.last - range.first + 1;
  const double rate = clock.rate_in(range, end);
  const int64_t count = frame_count(recipe, available, rate, recipe.max_frames);
  return {.frames = spread_evenly(range.first, range.last, count),
          .first = range.first,
          .last = range.last,
          .fps = static_cast<double>(count) / static_cast<double>(available) * rate,
          .capped = count < frame_count(recipe, available, rate, available)};
}

Fitting fit_frames(const VideoRecipe& recipe, Size source, int64_t frames) {
  if (recipe.keeps_source_size) return {source};
  if (recipe.size) return {*recipe.size};
  const Fitting once = fit_by_rules(recipe, source, frames);
  if (!recipe.is_resized_again) return once;
  const Fitting twice = fit_by_rules(recipe, once.whole, frames);
  return twice.resized == once.whole && twice.whole == once.whole ? once : Fitting{source};
}

}  // namespace shmt::video
