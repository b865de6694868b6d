#include "features/recipe/image_recipe.hpp"
#include "features/recipe/model_settings.hpp"

namespace shmt {
namespace {

constexpr int kMaxSettingSide = 16384;
constexpr int kMaxTiles = 256;

#define SHMT_CLIP_LEVELS \
  R"("image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711])"
#define SHMT_CLIP_CROP \
  R"("size": {"shortest_edge": 224}, "default_to_square": false, "do_center_crop": true, "crop_size": 224)"

// The defaults that all classes share.
constexpr std::string_view kImageDefaults = R"({"do_resize": true, "resample": 3, "default_to_square": true,
  "do_rescale": true, "rescale_factor": 0.00392156862745098, "do_normalize": true, "image_mean": 0.5,
  "image_std": 0.5, "do_convert_rgb": null})";

// `allowed` lists the kinds that the class knows.
SizeRule read_size(const ModelSettings& settings, std::initializer_list<SizeRule::Kind> allowed) {
  using Kind = SizeRule::Kind;
  if (!settings.flag("do_resize") || settings.equals("size", "source")) return {};
  const auto [keys, first, second] =
      settings.sizes("size", settings.flag("default_to_square"), kMaxSettingSide);
  SizeRule rule;
  if (keys == "height,width") rule = {Kind::kExact, first, second};
  if (keys == "max_height,max_width") rule = {Kind::kWithin, first, second};
  if (keys == "shortest_edge") rule = {Kind::kShortestEdge, first};
  if (keys == "longest_edge,shortest_edge") rule = {Kind::kShortestEdge, second, first};
  if (keys == "longest_edge") rule = {Kind::kLongestEdge, first};
  if (std::ranges::count(allowed, rule.kind) == 0) settings.refuse("size");
  return rule;
}

void read_area_patches(const ModelSettings& settings, ImageRecipe& recipe) {
  recipe.family = AreaPatches{settings.patch_format()};
  if (!settings.flag("do_resize") || settings.equals("size", "source")) return;
  if (settings.is_list("size")) {
    recipe.size = read_size(settings, {SizeRule::Kind::kExact});
    return;
  }
  const auto [least, most] = settings.area_bounds();
  recipe.size = {SizeRule::Kind::kArea, least, most};
}

void read_fixed_resize(const ModelSettings& settings, ImageRecipe& recipe) {
  recipe.size =
      read_size(settings, {SizeRule::Kind::kExact, SizeRule::Kind::kWithin, SizeRule::Kind::kShortestEdge});
  FixedResize& fixed = recipe.family.emplace<FixedResize>();
  if (!settings.flag("do_center_crop")) return;
  const auto [keys, height, width] = settings.sizes("crop_size", true, kMaxSettingSide);
  if (keys != "height,width") settings.refuse("crop_size");
  fixed.crop = {static_cast<int>(height), static_cast<int>(width)};
}

void read_gemma3(const ModelSettings& settings, ImageRecipe& recipe) {
  read_fixed_resize(settings, recipe);
  std::get<FixedResize>(recipe.family).counts_crops = true;
}

void read_covering_tiles(const ModelSettings& settings, ImageRecipe& recipe) {
  recipe.size = read_size(settings, {SizeRule::Kind::kExact, SizeRule::Kind::kLongestEdge});
  const ModelSettings::Sizes tile = settings.sizes("max_image_size", false, kMaxSettingSide);
  if (tile.keys != "longest_edge") settings.refuse("max_image_size");
  recipe.family = CoveringTiles{static_cast<int>(tile.first), settings.flag("do_image_splitting"),
                                settings.flag("do_pad")};
  // Padding copies the tiles into float32, whatever their type.
  if (recipe.normalisation && settings.flag("do_pad")) recipe.normalisation->set_dtype(SHMT_FLOAT32);
}

void read_fitted_tiles(const ModelSettings& settings, ImageRecipe& recipe) {
  recipe.size = read_size(settings, {SizeRule::Kind::kExact});
  if (recipe.size.kind != SizeRule::Kind::kExact) settings.refuse("do_resize");
  FittedTiles& tiles = recipe.family.emplace<FittedTiles>();
  if (settings.flag("crop_to_patches"))
    tiles = {settings.integer("min_patches", 1, kMaxTiles), settings.integer("max_patches", 1, kMaxTiles)};
}

struct ImageClass {
  const char* name;
  const char* model_types;  // for settings that name no class
  void (*read)(const ModelSettings&, ImageRecipe&);
  const char* defaults;
};

constexpr const char* kClipDefaults = "{" SHMT_CLIP_LEVELS "," SHMT_CLIP_CROP "}";
constexpr const char* kIdeficsDefaults = R"({"resample": 1, "size": {"longest_edge": 1456},
  "max_image_size": {"longest_edge": 364}, "do_image_splitting": true, "do_pad": true})";

constexpr std::array kImageClasses{
    ImageClass{"Qwen2VLImageProcessor",
               "qwen2_vl qwen2_5_vl qwen2_5_omni qwen3_vl qwen3_omni_moe qwen3_5 qwen3_5_moe",
               read_area_patches,
               "{" SHMT_CLIP_LEVELS
               R"(, "size": {"shortest_edge": 3136, "longest_edge": 1003520}, "min_pixels": null,
               "max_pixels": null, "patch_size": 14, "merge_size": 2, "temporal_patch_size": 2})"},
    ImageClass{"CLIPImageProcessor", "clip aimv2 altclip git groupvit metaclip_2 vipllava xclip",
               read_fixed_resize, kClipDefaults},
    ImageClass{"BitImageProcessor", "bit dinov2 focalnet hiera", read_fixed_resize, kClipDefaults},
    ImageClass{"LlavaImageProcessor", "llava", read_fixed_resize, kClipDefaults},
    ImageClass{"ChineseCLIPImageProcessor", "chinese_clip", read_fixed_resize, kClipDefaults},
    ImageClass{
        "SiglipImageProcessor", "siglip paligemma colpali gemma3n", read_fixed_resize,
        R"({"size": [224, 224], "default_to_square": false, "do_center_crop": null, "crop_size": null})"},
    ImageClass{"ViTImageProcessor", "vit vit_mae vit_msn swin swinv2 ijepa trocr clipseg", read_fixed_resize,
               R"({"resample": 2, "size": [224, 224], "do_center_crop": null, "crop_size": null})"},
    ImageClass{"BlipImageProcessor", "blip blip-2", read_fixed_resize,
               "{" SHMT_CLIP_LEVELS R"(, "size": [384, 384], "do_center_crop": null, "crop_size": null})"},
    ImageClass{"DeiTImageProcessor", "deit", read_fixed_resize,
               R"({"size": [256, 256], "do_center_crop": true, "crop_size": 224})"},
    ImageClass{"Gemma3ImageProcessor", "gemma3 shieldgemma2", read_gemma3,
               R"({"resample": 2, "size": [224, 224]})"},
    ImageClass{"Idefics3ImageProcessor", "idefics3", read_covering_tiles, kIdeficsDefaults},
    ImageClass{"SmolVLMImageProcessor", "smolvlm", read_covering_tiles, kIdeficsDefaults},
    ImageClass{"GotOcr2ImageProcessor", "got_ocr2 internvl aya_vision qianfan_ocr", read_fitted_tiles,
               "{" SHMT_CLIP_LEVELS
               R"(, "size": [384, 384], "crop_to_patches": false, "min_patches": 1, "max_patches": 12})"},
};

#undef SHMT_CLIP_LEVELS
#undef SHMT_CLIP_CROP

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
  return name == "Qwen2_5_VLImageProcessor" ? "Qwen2VLImageProcessor" : name;
}

}  // namespace

ImageRecipe read_image_processor(ModelSettings& settings, Options& options) {
  const ImageClass& chosen = settings.choose_class(kImageClasses, image_class_of(settings), "images");
  const Backend backend = parse_backend(options, settings.text_of("image_processor_type").ends_with("Pil"));
  settings.add_defaults(kImageDefaults);
  settings.override_with(options, "image");
  settings.refuse_other_steps();
  ImageRecipe recipe{.resampling = settings.resampling(backend),
                     .normalisation = settings.normalisation(backend)};
  chosen.read(settings, recipe);
  return recipe;
}

}  // namespace shmt
