#include "features/recipe/recipe.hpp"

#include <algorithm>

#include "features/recipe/options.hpp"
#include "files/digest.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

template <auto kParse>
RecipeDetails parsed_by(Options& options) {
  return kParse(options);
}

RecipeDetails parse_image_request(Options& options) {
  if (options.json("preset") == "resized") return parse_resized_recipe(options);
  return parse_image_recipe(options);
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
                .short_source_bytes = 2 * kMiB,
                .is_slow = true},
    FeatureKind{.name = "image",
                .help = "Prepare an image for a model",
                .parse = parse_image_request,
                .is_saved_as_safetensors = true,
                .short_source_bytes = 8 * kMiB},
    FeatureKind{.name = "probe",
                .parse = parsed_by<parse_probe_recipe>,
                .short_source_bytes = 256 * kMiB,
                .is_probe = true},
};

}  // namespace

std::span<const FeatureKind> feature_kinds() { return kFeatureKinds; }

std::string Recipe::canonical_text() const {
  return std::visit([](const auto& chosen) { return chosen.canonical_text(); }, details) +
         (damaged == Damaged::kUse ? " damaged=use" : "");
}

std::string Recipe::cache_key(const SourceIdentity& source, std::string_view variant) const {
  const std::string everything = text("{}\n{}\n{}", canonical_text(), source.name, variant);
  return text("@{}/{:.32}", kind->name, sha256(everything));
}

Recipe parse_recipe(std::string_view kind, std::string_view json) {
  const auto row = std::ranges::find(kFeatureKinds, kind, &FeatureKind::name);
  if (row == kFeatureKinds.end()) fail(SHMT_UNSUPPORTED, "unknown kind of media {}", quote(kind));
  Options options(json);
  Recipe recipe{row, row->parse(options)};
  if (!row->is_probe && options.choice("damaged", {"refuse", "use"}) == "use") recipe.damaged = Damaged::kUse;
  options.reject_unknown();
  return recipe;
}

}  // namespace shmt
