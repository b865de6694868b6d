#include "features/recipe/recipe.hpp"

#include <algorithm>

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

template <auto kParse>
RecipeDetails parsed_by(Options& options) {
  return kParse(options);
}

constexpr std::array kFeatureKinds{
    FeatureKind{.name = "audio",
                .help = "Compute audio features",
                .parse = parsed_by<parse_audio_recipe>,
                .saved_path = "audio_path",
                .short_source_bytes = 8 * kMiB,
                .is_quick = true},
    FeatureKind{.name = "video",
                .help = "Sample video frames",
                .parse = parsed_by<parse_video_recipe>,
                .saved_number = "fps",
                .short_source_bytes = 2 * kMiB},
};

}  // namespace

std::span<const FeatureKind> feature_kinds() { return kFeatureKinds; }

std::string Recipe::canonical_text() const {
  return std::visit([](const auto& chosen) { return chosen.canonical_text(); }, details);
}

Recipe parse_recipe(std::string_view kind, std::string_view json) {
  const auto row = std::ranges::find(kFeatureKinds, kind, &FeatureKind::name);
  if (row == kFeatureKinds.end()) fail(SHMT_UNSUPPORTED, "unknown kind of media {}", quote(kind));
  Options options(json);
  Recipe recipe{row, row->parse(options)};
  options.reject_unknown();
  return recipe;
}

}  // namespace shmt
