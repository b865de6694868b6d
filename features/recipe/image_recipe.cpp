#include "features/recipe/image_recipe.hpp"

#include "features/recipe/model_settings.hpp"
#include "libshm/base/error.hpp"

namespace shmt {
namespace {

// Raise this whenever the same recipe starts to give other bytes.
constexpr int kImageAlgorithmVersion = 1;

struct ImagePreset {
  std::string_view name;
  std::string_view settings;
};

// As each model's preprocessor_config.json has them.
constexpr std::string_view kQwen2Images =
    R"({"model_type": "qwen2_vl", "min_pixels": 3136, "max_pixels": 12845056})";
constexpr std::string_view kQwen3Images =
    R"({"model_type": "qwen3_vl", "min_pixels": 65536, "max_pixels": 16777216,
  "patch_size": 16, "image_mean": 0.5, "image_std": 0.5})";
constexpr std::string_view kQwen3OmniImages =
    R"({"model_type": "qwen3_omni_moe", "min_pixels": 3136, "max_pixels": 12845056,
  "patch_size": 16, "image_mean": 0.5, "image_std": 0.5})";

constexpr std::array kImagePresets{
    ImagePreset{"qwen2-vl", kQwen2Images},       ImagePreset{"qwen2.5-vl", kQwen2Images},
    ImagePreset{"qwen2.5-omni", kQwen2Images},   ImagePreset{"qwen3-vl", kQwen3Images},
    ImagePreset{"qwen3-omni", kQwen3OmniImages},
};

std::string text_of(const AreaPatches& family) {
  return family.patches.canonical_text() + (family.gives_merge_size ? " merge_size" : "");
}
std::string text_of(const FixedResize& family) {
  const Size crop = family.crop.value_or(Size{});
  return text("crop={}x{} counted={}", crop.height, crop.width, family.counts_crops);
}
std::string text_of(const CoveringTiles& family) {
  return text("covering={} splits={} mask={}", family.side, family.splits, family.has_mask) +
         (family.max_tiles > 0 ? text(" most={}", family.max_tiles) : "");
}
std::string text_of(const FittedTiles& family) {
  return text("fitted={}..{}{}", family.min_tiles, family.max_tiles, family.by_scale ? " by_scale" : "");
}

}  // namespace

std::string ImageRecipe::canonical_text() const {
  // The default's number stays 0, so that the results of opaque images keep their keys.
  const int background_number =
      has_former_key ? static_cast<int>(background) : (background == Background::kWhite ? 0 : 2);
  return text("image/{} {} {} {} background={} channels_last={} {}", kImageAlgorithmVersion,
              std::visit([](const auto& chosen) { return text_of(chosen); }, family), size.canonical_text(),
              resampling.canonical_text(), background_number, channels_last,
              normalisation ? normalisation->canonical_text() : "frames");
}

Background parse_background(Options& options) {
  const bool drops_alpha =
      options.choice("background", {"white", "none"}) == "none" || options.is_null("background");
  return drops_alpha ? Background::kNone : Background::kWhite;
}

ImageRecipe parse_image_recipe(Options& options) {
  ModelSettings settings(options.has_model_settings()
                             ? options.json("preset")
                             : parse_json(options.preset(kImagePresets).settings, {}));
  ImageRecipe recipe = read_image_processor(settings, options);
  recipe.background = parse_background(options);
  recipe.channels_last = options.flag("channels_last").value_or(false);
  const std::optional<shmt_dtype> dtype = options.pixel_dtype("dtype");
  if (options.choice("output", {"tensors", "patches", "frames"}) == "frames") {
    if (dtype && dtype != SHMT_UINT8)
      fail(SHMT_INVALID_ARGUMENT, R"(frames are always uint8: drop dtype, or output="frames")");
    recipe.normalisation.reset();
  } else if (recipe.channels_last) {
    fail(SHMT_INVALID_ARGUMENT, R"(channels_last is for output="frames")");
  } else if (recipe.normalisation && dtype) {
    recipe.normalisation->set_dtype(*dtype);
  }
  return recipe;
}

}  // namespace shmt
