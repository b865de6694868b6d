// Earlier releases used damaged files, cut long sound, moved late sound and dropped alpha without being asked
// to. They stored such results under the keys that the default recipes still have. Only the metadata tells.
#include <algorithm>

#include "features/recipe/recipe.hpp"

namespace shmt {
namespace {

// Every hit comes through here, so the metadata is not parsed.
bool says_any(std::string_view meta, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases,
                             [&](std::string_view phrase) { return meta.find(phrase) != meta.npos; });
}

bool is_outdated(const AudioRecipe& recipe, std::string_view meta) {
  return says_any(meta, {"the file is damaged"}) ||
         (!recipe.max_samples && says_any(meta, {R"("truncated":true)"})) ||
         (recipe.alignment == Alignment::kFill && says_any(meta, {"s after the picture"}));
}

bool is_outdated(const VideoRecipe&, std::string_view meta) {
  return says_any(meta, {"is damaged", "met damaged data", "frames can be decoded"});
}

bool is_outdated(const ImageRecipe& recipe, std::string_view meta) {
  const bool wants_white = recipe.background == Background::kWhite;
  const bool is_on_white =
      says_any(meta, {R"("background":"white")"}) || (recipe.has_former_key && wants_white);
  const bool may_hide_alpha =
      says_any(meta, {R"("source_format":"tiff")"}) && !says_any(meta, {R"("background":)"});
  return says_any(meta, {"the image is damaged"}) || may_hide_alpha ||
         (says_any(meta, {R"("source_alpha":true)"}) && is_on_white != wants_white);
}

bool is_outdated(const ResizedRecipe&, std::string_view) { return false; }

// A probe still warns of damage, in other words.
bool is_outdated(const ProbeRecipe&, std::string_view meta) {
  return says_any(meta, {"ends early or is damaged", "met damaged data ("});
}

}  // namespace

bool has_outdated_pixels(std::string_view meta) {
  const bool is_deep_grey =
      says_any(meta, {R"("source_bits":16)"}) && says_any(meta, {R"("source_colors":"grey")"});
  if (says_any(meta, {R"("source_format":"png")", R"("source_format":"tiff")"}))
    return is_deep_grey && !says_any(meta, {R"("source_bits_used":)"});
  return says_any(meta, {R"("source_format":"avif")"}) && !says_any(meta, {R"("source_decoder":)"});
}

bool Recipe::accepts(std::string_view meta) const {
  if (has_outdated_pixels(meta)) return false;
  if (damaged == Damaged::kUse) return true;  // no such release had its key
  return !std::visit([&](const auto& chosen) { return is_outdated(chosen, meta); }, details);
}

std::optional<Recipe> Recipe::former() const {
  if (damaged == Damaged::kUse || !std::holds_alternative<ImageRecipe>(details)) return std::nullopt;
  Recipe former = *this;
  std::get<ImageRecipe>(former.details).has_former_key = true;
  return former;
}

}  // namespace shmt
