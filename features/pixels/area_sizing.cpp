#include "features/pixels/area_sizing.hpp"

#include <algorithm>
#include <cmath>

#include "features/pixels/sizing.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt {
namespace {

// Whole numbers, which may be too large for a Size.
struct Sides {
  double height;
  double width;

  double shorter() const { return std::min(height, width); }
  double longer() const { return std::max(height, width); }
};

void check_aspect_ratio(Sides sides, Size source, int limit = kMaxAspectRatio) {
  if (sides.longer() / sides.shorter() <= limit) return;
  fail(SHMT_BAD_MEDIA, "the picture is {}x{}, an aspect ratio over the limit of {} (crop or pad it)",
       source.width, source.height, limit);
}

// The nearest whole blocks; or if `frames` of those are out of bounds, the picture scaled to the bound.
Size scale_into_bounds(Sides sides, const AreaBounds& bounds, double frames, double fewest_blocks = 1) {
  const auto [height, width] = sides;
  const auto factor = static_cast<double>(bounds.factor);
  double rows = std::rint(height / factor), columns = std::rint(width / factor);
  const double pixels = frames * rows * columns * factor * factor;
  if (pixels > bounds.most) {
    const double shrink = std::sqrt(frames * height * width / bounds.most);
    rows = std::max(std::floor(height / shrink / factor), fewest_blocks);
    columns = std::max(std::floor(width / shrink / factor), fewest_blocks);
  } else if (pixels < bounds.least) {
    const double grow = std::sqrt(bounds.least / (frames * height * width));
    rows = std::ceil(height * grow / factor);
    columns = std::ceil(width * grow / factor);
  }
  return checked_size(rows * factor, columns * factor);
}

// Each of these three makes a side that is shorter than a block as long as one, in its own way.
Sides glm_sides(Sides sides, double factor) {
  if (sides.shorter() >= factor) return sides;
  const double scale = factor / sides.shorter();
  return {std::floor(sides.height * scale), std::floor(sides.width * scale)};
}

Sides paddle_sides(Sides sides, double factor) {
  if (sides.height < factor) sides = {factor, std::rint(sides.width * factor / sides.height)};
  if (sides.width < factor) sides = {std::rint(sides.height * factor / sides.width), factor};
  return sides;
}

Sides ovis_sides(Sides sides, double factor) {
  const bool is_small = sides.shorter() < factor;
  const double shorter = is_small ? factor : sides.shorter();
  const double longer = is_small ? std::rint(factor / sides.shorter() * sides.longer())
                                 : std::min(sides.longer(), kMaxAspectRatio * shorter);
  return sides.height < sides.width ? Sides{shorter, longer} : Sides{longer, shorter};
}

Size fit_glm_image(Sides sides, Size source, const AreaBounds& bounds) {
  constexpr int kMostAspectRatio = 4;
  const auto factor = static_cast<double>(bounds.factor);
  if (sides.shorter() < factor) {
    fail(SHMT_BAD_MEDIA, "the picture is {}x{}, and each side must be at least {} (scale it up)",
         source.width, source.height, bounds.factor);
  }
  check_aspect_ratio(sides, source, kMostAspectRatio);
  const double shortest = std::rint(std::sqrt(bounds.least)), longest = std::rint(std::sqrt(bounds.most));
  double scale = std::max(shortest / sides.shorter(), 1.0);
  if (sides.longer() * scale > longest) scale = longest / sides.longer();
  const auto halved = [&](double side) {
    return std::max(std::rint(std::floor(side / 2) * scale / factor), 1.0) * factor;
  };
  const Sides half{halved(sides.height), halved(sides.width)};
  const double shrink = std::max(half.longer() / longest, 1.0);
  const auto shrunk = [&](double side) { return std::max(std::floor(side / shrink / factor), 1.0) * factor; };
  return checked_size(shrunk(half.height), shrunk(half.width));
}

// The whole blocks that hold the picture, scaled if there are too few or too many.
Sides glm5_blocks(Sides sides, const AreaBounds& bounds, double least, double most) {
  const auto factor = static_cast<double>(bounds.factor), frames = static_cast<double>(bounds.frames);
  const double even_frames = std::max(std::rint(frames / bounds.group), 1.0) * bounds.group;
  const auto covering = [&](double height, double width) {
    return Sides{std::ceil(height / factor) * factor, std::ceil(std::max(width, 1.0) / factor) * factor};
  };
  const auto pixels = [&](Sides blocks) { return even_frames * blocks.height * blocks.width; };
  Sides best = covering(sides.height, sides.width);
  if (pixels(best) < least) {
    const double scale = std::sqrt(least / (frames * sides.height * sides.width));
    best = covering(std::ceil(sides.height * scale), std::ceil(sides.width * scale));
  }
  if (pixels(best) <= most) return best;
  best = {factor, factor};
  if (pixels(best) > most)
    fail(SHMT_INVALID_ARGUMENT, "max_image_tokens ({}) is too few for {} frames", bounds.most, bounds.frames);
  for (int low = 1, high = static_cast<int>(sides.height); low <= high;) {
    const int height = (low + high) / 2;
    const Sides blocks = covering(height, std::floor(sides.width * height / sides.height));
    if (pixels(blocks) <= most) {
      best = blocks;
      low = height + 1;
    } else {
      high = height - 1;
    }
  }
  return best;
}

// The picture keeps its shape, in the top left corner.
Fitting fit_glm5(Sides sides, const AreaBounds& bounds) {
  const auto token_pixels = static_cast<double>(bounds.group * bounds.factor * bounds.factor);
  const double least = bounds.least * token_pixels;
  const Sides whole = glm5_blocks(sides, bounds, least, bounds.most * token_pixels);
  double scale = std::min(whole.height / sides.height, whole.width / sides.width);
  if (static_cast<double>(bounds.frames) * sides.height * sides.width >= least) scale = std::min(scale, 1.0);
  Fitting fitting{checked_size(std::clamp(std::floor(sides.height * scale), 1.0, whole.height),
                               std::clamp(std::floor(sides.width * scale), 1.0, whole.width))};
  fitting.whole = checked_size(whole.height, whole.width);
  return fitting;
}

// The most rows of blocks for which a number of columns is both near the picture's shape and within bounds.
Size fit_hunyuan(Size source, const AreaBounds& bounds) {
  const int64_t height = source.height, width = source.width, factor = bounds.factor;
  const int64_t tokens = static_cast<int64_t>(bounds.most) / (factor * factor);
  for (int64_t rows = std::max<int64_t>(height / factor, 1); rows > 0; --rows) {
    const int64_t fewest = rows == 1 ? 1 : std::max<int64_t>(width * rows / height, 1);
    const int64_t by_shape = std::max<int64_t>((width * (rows + 1) - 1) / height, 1);
    const int64_t columns =
        std::min({by_shape, std::max<int64_t>(width / factor, 1), tokens / (bounds.frames * rows) - 1,
                  bounds.most_in_a_frame / (factor * factor * rows)});
    if (columns >= fewest)
      return checked_size(static_cast<double>(rows * factor), static_cast<double>(columns * factor));
  }
  return {static_cast<int>(factor), static_cast<int>(factor)};
}

}  // namespace

Fitting fit_area(Size source, const AreaBounds& bounds) {
  const auto factor = static_cast<double>(bounds.factor);
  Sides sides{static_cast<double>(source.height), static_cast<double>(source.width)};
  if (bounds.rule == AreaRule::kGlm5) return fit_glm5(sides, bounds);
  if (bounds.rule == AreaRule::kGlmImage) return {fit_glm_image(sides, source, bounds)};
  if (bounds.rule == AreaRule::kOvis) return {scale_into_bounds(ovis_sides(sides, factor), bounds, 1, 0)};
  if (bounds.rule == AreaRule::kGlm) sides = glm_sides(sides, factor);
  if (bounds.rule == AreaRule::kPaddle) sides = paddle_sides(sides, factor);
  check_aspect_ratio(sides, source);
  if (bounds.rule == AreaRule::kHunyuan) return {fit_hunyuan(source, bounds)};
  const uint64_t frames = bounds.rule == AreaRule::kGlm ? round_up(bounds.frames, bounds.group) : 1;
  return {scale_into_bounds(sides, bounds, static_cast<double>(frames))};
}

}  // namespace shmt
