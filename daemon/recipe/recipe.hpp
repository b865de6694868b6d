// A recipe says what to compute from a media file: a preset with its options resolved.
#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "daemon/recipe/audio_recipe.hpp"
#include "daemon/recipe/video_recipe.hpp"

namespace shmt {

using Recipe = std::variant<AudioRecipe, VideoRecipe>;

// `kind` is "audio" or "video"; `json` is {"preset": NAME, OPTION: VALUE, ...}. Throws InvalidArgument, or
// Unsupported for another kind.
Recipe parse_recipe(std::string_view kind, std::string_view json);

// A text that is equal for two recipes only if they compute the same. Spelling and defaults play no part. It
// holds the algorithm's version.
std::string canonical_text(const Recipe& recipe);

}  // namespace shmt
