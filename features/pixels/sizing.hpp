// The arithmetic that gives a picture its size. It follows transformers to the last rounding.
#pragma once

#include "features/recipe/image_recipe.hpp"
#include "libshm/format/media_limits.hpp"

namespace shmt {

inline constexpr int kMaxAspectRatio = 200;

// These throw BadMedia where the result would be empty or over the limits.
Size checked_size(double height, double width);
// Of those that this many resizes keep between their two passes.
void check_interim_pixels(int64_t pixels, size_t resizes = 1);
// `block` is the side of a block of patches, for SizeRule::Kind::kArea.
Size apply_size_rule(const SizeRule& rule, Size source, int block = 1);

struct AreaBounds {
  int64_t factor;  // of both sides
  double min_pixels;
  double max_pixels;
  int64_t frames = 1;  // that share the bounds
};
// Also throws BadMedia for an aspect ratio over the limit.
Size fit_area(Size source, const AreaBounds& bounds);

}  // namespace shmt
