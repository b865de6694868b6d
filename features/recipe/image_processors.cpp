// From the settings of an image processor to a recipe.
#include <cmath>

#include "features/recipe/image_classes.hpp"
#include "features/recipe/model_settings.hpp"

namespace shmt {
namespace {

using Kind = SizeRule::Kind;

constexpr int kMaxTiles = 256;

// The defaults that all classes share.
constexpr std::string_view kImageDefaults = R"({"do_resize": true, "resample": 3, "default_to_square": true,
  "do_rescale": true, "rescale_factor": 0.00392156862745098, "do_normalize": true, "image_mean": 0.5,
  "image_std": 0.5, "do_convert_rgb": null})";

void read_area_patches(const ModelSettings& settings, const ImageClass& chosen, ImageRecipe& recipe) {
  recipe.family = AreaPatches{settings.patch_format(chosen.order), settings.is_class("VideoLlama3")};
  if (settings.is_class("HunYuanVL HYV4VL")) recipe.resampling.filter = Filter::kBicubic;  // whatever is set
  // The PIL back end makes its patches of float32, even where it neither rescales nor normalises.
  if (recipe.resampling.is_pillow() && recipe.normalisation) recipe.normalisation->set_dtype(SHMT_FLOAT32);
  if (!settings.flag("do_resize") || settings.equals("size", "source")) return;
  recipe.size =
      settings.is_list("size") ? read_size(settings, {Kind::kExact}) : read_area(settings, chosen.area);
  if (recipe.resampling.is_pillow()) recipe.size.blocks = 1;  // that back end ignores patch_expand_factor
}

void read_fixed_resize(const ModelSettings& settings, ImageRecipe& recipe) {
  if (settings.knows("apply_ocr") && settings.flag("apply_ocr")) settings.refuse("apply_ocr");
  if (settings.is_class("OwlViT") && settings.has("rescale") && !settings.equals("rescale", true))
    settings.refuse("rescale");  // its older name for do_rescale
  recipe.size = read_plain_size(settings);
  recipe.family = FixedResize{read_crop(settings), settings.is_class("Gemma3")};
}

// The size of the classes that resize to more than "size" says, and crop afterwards.
SizeRule read_size_with_margin(const ModelSettings& settings) {
  const SizeRule rule = read_size(settings, {Kind::kExact, Kind::kShortestEdge});
  if (rule.kind == Kind::kShortestEdge && rule.second != 0) settings.refuse("size");
  return rule;
}

int64_t before_crop(const ModelSettings& settings, int64_t side) {
  return static_cast<int64_t>(static_cast<double>(side) / settings.number("crop_pct", 0.01, 1));
}

void read_convnext(const ModelSettings& settings, ImageRecipe& recipe) {
  constexpr int kLeastUncropped = 384;
  recipe.size = read_size_with_margin(settings);
  FixedResize& fixed = recipe.family.emplace<FixedResize>();
  if (recipe.size.kind != Kind::kShortestEdge) return;
  const auto side = static_cast<int>(recipe.size.first);
  if (side >= kLeastUncropped) {
    recipe.size = {Kind::kExact, side, side};
  } else {
    recipe.size.first = before_crop(settings, side);
    fixed.crop = {side, side};
  }
}

void read_levit(const ModelSettings& settings, ImageRecipe& recipe) {
  recipe.size = read_size_with_margin(settings);
  recipe.family = FixedResize{read_crop(settings)};
  if (recipe.size.kind == Kind::kShortestEdge)
    recipe.size.first = static_cast<int64_t>(256.0 / 224 * static_cast<double>(recipe.size.first));
}

// A square size stands for the shortest edge.
void read_poolformer(const ModelSettings& settings, ImageRecipe& recipe) {
  recipe.size = read_size_with_margin(settings);
  recipe.family = FixedResize{read_crop(settings)};
  if (recipe.size.kind == Kind::kSource) return;
  if (!settings.has("crop_pct")) settings.refuse("crop_pct");
  const int64_t first = before_crop(settings, recipe.size.first),
                second = before_crop(settings, recipe.size.second);
  const bool is_oblong = recipe.size.kind == Kind::kExact && recipe.size.first != recipe.size.second;
  recipe.size = is_oblong ? SizeRule{Kind::kExact, first, second} : SizeRule{Kind::kShortestEdge, first};
}

void read_covering_tiles(const ModelSettings& settings, ImageRecipe& recipe) {
  recipe.size = read_size(settings, {Kind::kExact, Kind::kLongestEdge});
  const ModelSettings::Sizes tile = settings.sizes("max_image_size", false, kMaxSettingSide);
  if (tile.keys != "longest_edge") settings.refuse("max_image_size");
  CoveringTiles tiles{static_cast<int>(tile.first), settings.flag("do_image_splitting"),
                      settings.flag("do_pad")};
  if (settings.knows("max_image_tiles") && tiles.splits && recipe.size.kind == Kind::kLongestEdge)
    tiles.max_tiles = settings.integer("max_image_tiles", 1, INT32_MAX);
  recipe.family = tiles;
  // Padding copies the tiles into float32, whatever their type.
  if (recipe.normalisation && tiles.has_mask) recipe.normalisation->set_dtype(SHMT_FLOAT32);
}

void read_fitted_tiles(const ModelSettings& settings, ImageRecipe& recipe) {
  recipe.size = read_size(settings, {Kind::kExact});
  if (recipe.size.kind != Kind::kExact) settings.refuse("do_resize");
  FittedTiles& tiles = recipe.family.emplace<FittedTiles>();
  if (!settings.flag("crop_to_patches")) return;
  tiles = {settings.integer("min_patches", 1, kMaxTiles), settings.integer("max_patches", 1, kMaxTiles),
           settings.is_class("Cohere2Vision")};
}

// With the spellings of earlier releases of transformers.
std::string image_class_of(const ModelSettings& settings) {
  constexpr std::string_view kExtractor = "FeatureExtractor";
  std::string name = settings.text_of("image_processor_type");
  if (name.empty()) name = settings.text_of("feature_extractor_type");
  if (const size_t at = name.find(kExtractor); at != std::string::npos)
    name.replace(at, kExtractor.size(), "ImageProcessor");
  for (const std::string_view suffix : {"Fast", "Pil"}) {
    if (name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  }
  return name;
}

}  // namespace

ImageRecipe read_image_processor(ModelSettings& settings, Options& options) {
  const ImageClass& chosen =
      settings.choose_class(image_classes(), image_class_of(settings), "ImageProcessor", "images");
  const Backend backend = parse_backend(options, settings.text_of("image_processor_type").ends_with("Pil"));
  settings.add_defaults(kImageDefaults);
  // The size that this model was published with is ignored by its class.
  if (settings.is_class("MiniMaxM3VL") && settings.equals("size", {672, 672})) settings.reset("size");
  settings.override_with(options, "image");
  settings.refuse_other_steps();
  ImageRecipe recipe{.resampling = settings.resampling(backend),
                     .normalisation = settings.normalisation(backend)};
  switch (chosen.reader) {
    case ImageReader::kArea:
      read_area_patches(settings, chosen, recipe);
      break;
    case ImageReader::kFixed:
      read_fixed_resize(settings, recipe);
      break;
    case ImageReader::kConvNext:
      read_convnext(settings, recipe);
      break;
    case ImageReader::kLevit:
      read_levit(settings, recipe);
      break;
    case ImageReader::kPoolFormer:
      read_poolformer(settings, recipe);
      break;
    case ImageReader::kCovering:
      read_covering_tiles(settings, recipe);
      break;
    case ImageReader::kFitted:
      read_fitted_tiles(settings, recipe);
      break;
  }
  return recipe;
}

}  // namespace shmt
