// The sizes that processors give a picture which they cut into patches, to the last rounding.
#pragma once

#include "features/pixels/fitting.hpp"
#include "features/recipe/size_rule.hpp"

namespace shmt {

inline constexpr int kMaxAspectRatio = 200;

struct AreaBounds {
  AreaRule rule;
  int64_t factor;  // of both sides
  double least;    // pixels; for AreaRule::kGlm5, tokens
  double most;
  int64_t frames;
  int group;                    // the frames in a patch
  int64_t most_in_a_frame = 0;  // for AreaRule::kHunyuan
};

// Throws BadMedia for a picture that the rule refuses, or a result that is over the limits.
Fitting fit_area(Size source, const AreaBounds& bounds);

}  // namespace shmt
