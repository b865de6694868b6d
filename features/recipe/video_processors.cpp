// From the settings of a video processor to a recipe.
#include "features/recipe/model_settings.hpp"
#include "features/recipe/video_classes.hpp"
#include "libshm/base/error.hpp"

namespace shmt {
namespace {

constexpr std::string_view kVideoDefaults = R"({"do_resize": true, "resample": 3, "default_to_square": true,
  "do_rescale": true, "rescale_factor": 0.00392156862745098, "do_normalize": true, "image_mean": 0.5,
  "image_std": 0.5, "do_convert_rgb": true, "do_sample_frames": false, "fps": null, "num_frames": null})";

// Settings that were saved for images serve video too, if a video processor goes by the same name.
std::string video_class_of(const ModelSettings& settings) {
  if (settings.has("video_processor_type")) return settings.text_of("video_processor_type");
  std::string for_images = settings.text_of("image_processor_type");
  if (for_images.starts_with("Qwen2") && for_images != "Qwen2VLImageProcessor" && settings.has("model_type"))
    return "";
  constexpr std::string_view kSuffix = "ImageProcessor";
  if (!for_images.ends_with(kSuffix)) return for_images;
  return for_images.substr(0, for_images.size() - kSuffix.size()) + "VideoProcessor";
}

void read_frame_limits(const ModelSettings& settings, VideoRecipe& recipe) {
  if (settings.knows("min_frames")) recipe.min_frames = settings.integer("min_frames", 1, kMaxSampledFrames);
  if (settings.knows("max_frames")) recipe.max_frames = settings.integer("max_frames", 1, kMaxSampledFrames);
  if (settings.knows("max_duration"))
    recipe.max_duration = settings.number("max_duration", 0, kMaxOptionSeconds);
  if (settings.knows("initial_shift") && !settings.equals("initial_shift", true))
    settings.refuse("initial_shift");
}

// As in apply_chat_template, asking for a rate or a number switches sampling on.
void read_frame_count(const ModelSettings& settings, Options& options, VideoRecipe& recipe) {
  options.exclude("nframes", {"fps", "num_frames"});
  options.exclude("num_frames", {"fps"});
  options.exclude("indices", {"num_frames"});
  recipe.nframes = options.integer("nframes", 1, kMaxSampledFrames);
  const bool asks_rate = options.has("fps"), takes_no_number = is_glm(recipe.rules);
  if (takes_no_number && (recipe.nframes || options.has("num_frames")))
    fail(SHMT_INVALID_ARGUMENT, "GLM's video processors take no number of frames: use fps or indices");
  if (recipe.nframes || !(asks_rate || options.has("num_frames") || settings.flag("do_sample_frames")))
    return;
  const bool prefers_number = !asks_rate || recipe.rules == VideoRules::kInternVl;
  if (!takes_no_number && prefers_number && settings.has("num_frames")) {
    recipe.nframes = settings.integer("num_frames", 1, kMaxSampledFrames);
  } else if (settings.has("fps")) {
    recipe.fps = settings.number("fps", 1e-6, 1e6);
  } else if (recipe.rules == VideoRules::kErnie) {
    recipe.thins_all_frames = true;
  } else if (recipe.rules != VideoRules::kPlain) {
    settings.refuse("do_sample_frames");
  }
}

void read_whole_frames(const ModelSettings& settings, VideoRecipe& recipe) {
  WholeFrames frames{read_plain_size(settings), read_crop(settings),
                     settings.is_class("InstructBlipVideo Timesformer VideoMAE")};
  // This class makes its size from its crop's, whatever is saved.
  if (settings.is_class("VJEPA2") && frames.size.kind == SizeRule::Kind::kShortestEdge &&
      (!frames.crop || frames.size.first != frames.crop->height * 256 / 224))
    settings.refuse("size");
  recipe.whole_frames = frames;
  recipe.size.reset();  // the settings have it
  recipe.keeps_source_size = false;
  recipe.patches = {.side = 1, .merged = 1, .frames = 1};
  recipe.image_factor = 1;
}

// VideoLLaMA3 drops a token whose values differ from those of the frame before by 0.1 / 255 or less on
// average, in float32. That is a rule on whole levels if a level is 2 / 255, and if no sum of them lies on
// the bound.
bool has_compression_by_levels(const VideoRecipe& recipe) {
  constexpr int kLargestBlock = 64;
  const Normalisation usual = Normalisation::of({0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F});
  const int block = recipe.patches.block();
  return recipe.normalisation && recipe.normalisation->canonical_text() == usual.canonical_text() &&
         block <= kLargestBlock && block * block % 20 != 0;
}

void read_extras(const ModelSettings& settings, VideoRecipe& recipe) {
  if (settings.is_class("Qwen2VL Qwen3VL")) return;
  recipe.extras = VideoExtras::kNone;
  if (settings.knows("vision_segment_max_frames")) {
    recipe.extras = VideoExtras::kChunks;
    recipe.chunk_groups = settings.integer("vision_segment_max_frames", 1, kMaxSampledFrames);
  }
  if (settings.knows("use_token_compression")) {
    const bool compresses = settings.flag("use_token_compression");
    if (compresses && !has_compression_by_levels(recipe)) settings.refuse("use_token_compression");
    recipe.extras = compresses ? VideoExtras::kMaskOfChanges : VideoExtras::kFullMask;
  }
}

void read_patches(const ModelSettings& settings, const VideoClass& chosen, AreaRule rule,
                  VideoRecipe& recipe) {
  if (settings.knows("draw_on_frames") && settings.flag("draw_on_frames")) settings.refuse("draw_on_frames");
  if (!settings.is_default("temporal_patch_size")) settings.refuse("temporal_patch_size");
  recipe.patches = settings.patch_format(chosen.order);
  if (recipe.rules == VideoRules::kErnie) recipe.patches.frames = 1;  // its model joins the pairs
  recipe.image_factor = recipe.patches.block();
  recipe.area_rule = rule;
  read_extras(settings, recipe);
  if (recipe.size || recipe.keeps_source_size) return;
  recipe.keeps_source_size = !settings.flag("do_resize");
  const SizeRule area = read_area(settings, rule);
  recipe.image_factor *= area.blocks;
  recipe.min_pixels = area.first;
  recipe.max_pixels = static_cast<double>(area.second);
  if (settings.knows("cap_pixels_per_frame") && settings.flag("cap_pixels_per_frame"))
    recipe.max_video_tokens = settings.integer("max_video_tokens", 1, INT32_MAX);
  if (rule != AreaRule::kHunyuan) return;
  const ModelSettings::Sizes frame = settings.sizes("max_image_size", false, INT32_MAX);
  if (frame.keys != "longest_edge") settings.refuse("max_image_size");
  recipe.max_frame_pixels = frame.first;
}

}  // namespace

void read_video_processor(Options& options, VideoRecipe& recipe) {
  ModelSettings settings(options.json("preset"));
  const VideoClass& chosen =
      settings.choose_class(video_classes(), video_class_of(settings), "VideoProcessor", "video");
  settings.add_defaults(kVideoDefaults);
  if (settings.is_class("MiniMaxM3VL")) {  // which takes its bounds from min_pixels and max_pixels alone
    if (options.json("size").is_object()) settings.refuse("size");
    settings.reset("size");
  }
  settings.override_with(options, "video");
  settings.refuse_other_steps();

  recipe.rules = chosen.rules;
  read_frame_limits(settings, recipe);
  read_frame_count(settings, options, recipe);
  recipe.resampling = settings.resampling(recipe.resampling.backend);
  recipe.normalisation = settings.normalisation(Backend::kTorchvision);  // video processors have no other
  if (chosen.area) return read_patches(settings, chosen, *chosen.area, recipe);
  read_whole_frames(settings, recipe);
}

}  // namespace shmt
