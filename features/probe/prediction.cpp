#include "features/probe/prediction.hpp"

#include "features/pixels/tile_plan.hpp"
#include "features/probe/tokens.hpp"
#include "features/recipe/recipe.hpp"
#include "features/video/sampling/sampling.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"
#include "libshm/format/presets.hpp"

namespace shmt::probe {
namespace {

struct Request {
  Recipe recipe;
  ModelSettings settings;  // of the part for this kind, and of the whole processor
};

Request read_request(const char* kind, const std::string& request) {
  const nlohmann::json preset = parse_json(request, {}).at("preset");
  if (!preset.is_object()) return {parse_recipe(kind, request), ModelSettings(nlohmann::json::object())};
  const std::string for_kind = with_model_settings(kind, request);
  nlohmann::json settings = parse_json(for_kind, {}).at("preset");
  settings.update(preset);
  return {parse_recipe(kind, for_kind), ModelSettings(std::move(settings))};
}

nlohmann::json or_null(std::optional<int64_t> tokens) {
  return tokens ? nlohmann::json(*tokens) : nlohmann::json();
}

}  // namespace

nlohmann::json predict_image(const std::string& request, Size upright) {
  const Request wanted = read_request("image", request);
  const auto* recipe = std::get_if<ImageRecipe>(&wanted.recipe.details);
  if (recipe == nullptr)
    fail(SHMT_INVALID_ARGUMENT, R"(the preset "resized" leaves a probe nothing to tell)");
  const TilePlan plan = plan_tiles(*recipe, upright);
  const auto* area = std::get_if<AreaPatches>(&recipe->family);
  return {{"size", {plan.tiled.height, plan.tiled.width}},
          {"tiles", plan.tiles()},
          {"tokens", or_null(area != nullptr ? tokens_of_patches(wanted.settings, area->patches, plan.tile, 1)
                                             : tokens_of_tiles(wanted.settings, plan.tile, plan.tiles()))}};
}

nlohmann::json predict_video(const std::string& request, Size upright, const video::FrameClock& clock) {
  const Request wanted = read_request("video", request);
  const auto& recipe = std::get<VideoRecipe>(wanted.recipe.details);
  const size_t frames = video::sample_frames(recipe, clock).frames.size();
  const Size size = video::fit_frames(recipe, upright, static_cast<int64_t>(frames)).whole;
  const int group = recipe.frames_in_a_token();
  std::optional<int64_t> tokens;
  if (recipe.rules == VideoRules::kInternVl) {
    tokens = tokens_of_tiles(wanted.settings, size, static_cast<int64_t>(frames));
  } else if (!recipe.whole_frames && recipe.extras != VideoExtras::kMaskOfChanges) {
    tokens = tokens_of_patches(wanted.settings, recipe.patches, size,
                               static_cast<int64_t>(round_up(frames, group) / group));
  }
  return {{"size", {size.height, size.width}}, {"sampled_frames", frames}, {"tokens", or_null(tokens)}};
}

}  // namespace shmt::probe
