#pragma once

#include <optional>
#include <string>

#include "features/recipe/video_recipe.hpp"
#include "libshm/base/error.hpp"

namespace shmt {

struct ProbeRecipe {
  std::optional<int> track;  // of the video

  // It counts frames as a video request does, so it shares that version.
  std::string canonical_text() const {
    return text("probe/{} track={}", kVideoAlgorithmVersion, track.value_or(-1));
  }
};

}  // namespace shmt
