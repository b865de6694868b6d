#include "daemon/recipe/recipe.hpp"

#include "libshm/format/error.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {

Recipe parse_recipe(std::string_view kind, std::string_view json) {
  if (kind != "audio" && kind != "video") fail(SHMT_UNSUPPORTED, "unknown kind of media {}", quote(kind));
  Options options(json);
  Recipe recipe = kind == "audio" ? Recipe(parse_audio_recipe(options)) : Recipe(parse_video_recipe(options));
  options.reject_unknown();
  return recipe;
}

std::string canonical_text(const Recipe& recipe) {
  return std::visit([](const auto& chosen) { return chosen.canonical_text(); }, recipe);
}

}  // namespace shmt
