#include "features/recipe/model_settings.hpp"
#include "features/recipe/video_recipe.hpp"

namespace shmt {
namespace {

struct VideoClass {
  const char* name;
  const char* model_types;  // for settings that name no class
  VideoRules rules;
  const char* defaults;
};

constexpr std::array kVideoClasses{
    VideoClass{
        "Qwen2VLVideoProcessor", "qwen2_vl qwen2_5_vl qwen2_5_omni qwen3_omni_moe",
        VideoRules::kQwen2Processor,
        R"({"size": {"shortest_edge": 100352, "longest_edge": 602112}, "min_pixels": null, "max_pixels": null,
               "image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711],
               "patch_size": 14, "do_sample_frames": false, "fps": null, "max_video_tokens": 128000})"},
    VideoClass{
        "Qwen3VLVideoProcessor", "qwen3_vl qwen3_vl_moe qwen3_5 qwen3_5_moe", VideoRules::kQwen3Processor,
        R"({"size": {"shortest_edge": 131072, "longest_edge": 786432}, "image_mean": 0.5, "image_std": 0.5,
               "patch_size": 16, "do_sample_frames": true, "fps": 2, "max_video_tokens": 768})"},
};

constexpr std::string_view kVideoDefaults = R"({"do_resize": true, "resample": 3, "do_rescale": true,
  "rescale_factor": 0.00392156862745098, "do_normalize": true, "do_convert_rgb": true, "merge_size": 2,
  "temporal_patch_size": 2, "min_frames": 4, "max_frames": 768, "num_frames": null, "cap_pixels_per_frame": null})";

// Settings that were saved for images serve video too, if a video processor goes by the same name.
std::string video_class_of(const ModelSettings& settings) {
  if (settings.has("video_processor_type")) return settings.text_of("video_processor_type");
  const std::string for_images = settings.text_of("image_processor_type");
  if (for_images == "Qwen2VLImageProcessor") return "Qwen2VLVideoProcessor";
  return for_images.starts_with("Qwen2") && settings.has("model_type") ? "" : for_images;
}

// As in apply_chat_template, asking for a rate or a number switches sampling on.
void read_frame_count(const ModelSettings& settings, Options& options, VideoRecipe& recipe) {
  options.exclude("nframes", {"fps", "num_frames"});
  options.exclude("num_frames", {"fps"});
  options.exclude("indices", {"num_frames"});
  recipe.min_frames = settings.integer("min_frames", 1, kMaxSampledFrames);
  recipe.max_frames = settings.integer("max_frames", 1, kMaxSampledFrames);
  recipe.nframes = options.integer("nframes", 1, kMaxSampledFrames);
  const bool asks_rate = options.has("fps");
  if (recipe.nframes || !(asks_rate || options.has("num_frames") || settings.flag("do_sample_frames")))
    return;
  if (!asks_rate && settings.has("num_frames")) {
    recipe.nframes = settings.integer("num_frames", 1, kMaxSampledFrames);
  } else if (settings.has("fps")) {
    recipe.fps = settings.number("fps", 1e-6, 1e6);
  } else {
    settings.refuse("do_sample_frames");
  }
}

}  // namespace

void read_video_processor(Options& options, VideoRecipe& recipe) {
  ModelSettings settings(options.json("preset"));
  const VideoClass& chosen = settings.choose_class(kVideoClasses, video_class_of(settings), "video");
  settings.add_defaults(kVideoDefaults);
  settings.override_with(options, "video");
  settings.refuse_other_steps();

  recipe.rules = chosen.rules;
  read_frame_count(settings, options, recipe);
  recipe.resampling = settings.resampling(Backend::kTorchvision);
  recipe.normalisation = settings.normalisation(Backend::kTorchvision);
  recipe.patches = settings.patch_format();
  if (recipe.patches.frames != kFramesPerPatch) settings.refuse("temporal_patch_size");
  recipe.image_factor = recipe.patches.block();
  if (recipe.size || recipe.keeps_source_size) return;
  recipe.keeps_source_size = !settings.flag("do_resize");
  const auto [least, most] = settings.area_bounds();
  recipe.min_pixels = least;
  recipe.max_pixels = static_cast<double>(most);
  if (settings.flag("cap_pixels_per_frame"))
    recipe.max_video_tokens = settings.integer("max_video_tokens", 1, INT32_MAX);
}

}  // namespace shmt
