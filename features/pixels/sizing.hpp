// The arithmetic that gives a picture its size. It follows transformers to the last rounding.
#pragma once

#include "features/recipe/size_rule.hpp"
#include "libshm/format/media_limits.hpp"

namespace shmt {

// These throw BadMedia where the result would be empty or over the limits.
Size checked_size(double height, double width);
// Of those that this many resizes keep between their two passes.
void check_interim_pixels(int64_t pixels, size_t resizes = 1);
// Not for SizeRule::Kind::kArea.
Size apply_size_rule(const SizeRule& rule, Size source);

}  // namespace shmt
