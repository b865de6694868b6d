#include "daemon/recipe/audio_recipe.hpp"

#include "libshm/format/error.hpp"

namespace shmt {

std::string AudioRecipe::canonical_text() const { return preset; }

AudioRecipe parse_audio_recipe(Options&) { fail(SHMT_UNSUPPORTED, "this build has no audio presets"); }

}  // namespace shmt
