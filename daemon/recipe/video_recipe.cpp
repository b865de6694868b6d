#include "daemon/recipe/video_recipe.hpp"

#include "libshm/format/error.hpp"

namespace shmt {

std::string VideoRecipe::canonical_text() const { return preset; }

VideoRecipe parse_video_recipe(Options&) { fail(SHMT_UNSUPPORTED, "this build has no video presets"); }

}  // namespace shmt
