#include "features/recipe/probe_recipe.hpp"

#include "features/recipe/options.hpp"
#include "features/recipe/video_recipe.hpp"
#include "libshm/base/error.hpp"
#include "libshm/format/media_limits.hpp"

namespace shmt {

// It counts frames as a video request does, so it shares that version. Raise the second whenever the same
// probe starts to give another answer.
std::string ProbeRecipe::canonical_text() const {
  constexpr int kProbeVersion = 2;
  const Size size = source_size.value_or(Size{});
  return text("probe/{}.{} kind={} track={} size={}x{} {}", kVideoAlgorithmVersion, kProbeVersion,
              static_cast<int>(kind), track.value_or(-1), size.height, size.width, request);
}

ProbeRecipe parse_probe_recipe(Options& options) {
  ProbeRecipe recipe{.track = options.track()};
  const std::optional<std::string> kind = options.choice("kind", {"image", "video"});
  if (kind == "image" && recipe.track)
    fail(SHMT_INVALID_ARGUMENT, "an image has no tracks: drop track, or kind");
  if (kind == "image") recipe.kind = ProbeRecipe::Kind::kImage;
  if (kind == "video" || recipe.track) recipe.kind = ProbeRecipe::Kind::kVideo;
  if (const auto sides = options.integers("source_size", 1, INT32_MAX)) {
    if (sides->size() != 2) fail(SHMT_INVALID_ARGUMENT, "option source_size is (height, width)");
    check_image_size(sides->front(), sides->back());
    recipe.source_size = {static_cast<int>(sides->front()), static_cast<int>(sides->back())};
  }
  if (options.has("preset")) recipe.request = options.take_rest().dump();
  return recipe;
}

}  // namespace shmt
