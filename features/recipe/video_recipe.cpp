#include "features/recipe/video_recipe.hpp"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <tuple>

#include "libshm/base/error.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {
namespace {

// Raise this whenever the same recipe starts to give other bytes.
constexpr int kVideoAlgorithmVersion = 1;

constexpr int64_t kMaxOptionPixels = int64_t{8192} * 8192;

struct Preset {
  std::string_view name;
  double fps;
  int64_t max_frames;
  bool token_budget;  // sizes are counted in the model's tokens, as qwen-vl-utils does
  PatchFormat patches;
};

constexpr PatchFormat kQwen25Patches{
    14, {0.48145466F, 0.4578275F, 0.40821073F}, {0.26862954F, 0.26130258F, 0.27577711F}};
constexpr PatchFormat kQwen3Patches{16, {0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}};

constexpr std::array kVideoPresets{
    Preset{"frame-cache", 1, 120, false, kQwen25Patches},
    Preset{"qwen2.5-vl", 2, 768, true, kQwen25Patches},
    Preset{"qwen2.5-omni", 2, 768, true, kQwen25Patches},
    Preset{"qwen3-vl", 2, 768, true, kQwen3Patches},
};

void parse_frame_count(Options& options, const Preset& preset, VideoRecipe& recipe) {
  const auto fps = options.number("fps", 1e-6, 1e6);
  const auto min_frames = options.integer("min_frames", 1, kMaxSampledFrames);
  const auto max_frames = options.integer("max_frames", 2, kMaxSampledFrames);
  if (const auto nframes = options.integer("nframes", 2, kMaxSampledFrames)) {
    if (fps || min_frames || max_frames) {
      fail(SHMT_INVALID_ARGUMENT,
           "nframes fixes the number of frames: drop it, or fps, min_frames and max_frames");
    }
    recipe.nframes = 2 * std::llrint(static_cast<double>(*nframes) / 2);
    return;
  }
  recipe.fps = fps.value_or(preset.fps);
  recipe.min_frames = (min_frames.value_or(4) + 1) / 2 * 2;
  recipe.max_frames = max_frames.value_or(preset.max_frames) / 2 * 2;
}

void parse_times(Options& options, VideoRecipe& recipe) {
  std::tie(recipe.start, recipe.end) = options.time_range();
  recipe.max_shift = options.number("max_shift", 0, kMaxOptionSeconds).value_or(0);
}

void parse_size(Options& options, const Preset& preset, VideoRecipe& recipe) {
  const int64_t block = kPatchesPerBlockSide * preset.patches.side;
  recipe.image_factor = options.integer("image_factor", 1, 1024).value_or(block);
  const auto min_pixels = options.integer("min_pixels", 1, kMaxOptionPixels);
  const auto max_pixels = options.integer("max_pixels", 1, kMaxOptionPixels);
  recipe.total_pixels = options.number("total_pixels", 1, 1e15);
  if (min_pixels && max_pixels && *min_pixels > *max_pixels) {
    fail(SHMT_INVALID_ARGUMENT, "min_pixels ({}) must not exceed max_pixels ({})", *min_pixels, *max_pixels);
  }
  if (!preset.token_budget) {
    recipe.min_pixels = min_pixels.value_or(128 * block * block);
    recipe.max_pixels = static_cast<double>(max_pixels.value_or(256 * block * block));
    return;
  }
  const int64_t token = recipe.image_factor * recipe.image_factor;
  recipe.min_pixels = min_pixels.value_or(128 * token);
  const int64_t ceiling = std::max(768 * token, least_pixel_budget(recipe.min_pixels));
  recipe.max_pixels = static_cast<double>(std::min(max_pixels.value_or(ceiling), ceiling));
  if (!recipe.total_pixels) recipe.total_pixels = static_cast<double>(128000 * token) * 0.9;
}

void parse_output(Options& options, const Preset& preset, VideoRecipe& recipe) {
  const bool patches = options.choice("output", {"frames", "patches"}) == "patches";
  const auto dtype = options.float_dtype("dtype");
  if (!patches) {
    if (dtype) fail(SHMT_INVALID_ARGUMENT, R"(frames are always uint8: dtype needs output="patches")");
    return;
  }
  const int block = kPatchesPerBlockSide * preset.patches.side;
  if (recipe.image_factor % block != 0) {
    fail(SHMT_INVALID_ARGUMENT, "the patches of {} need an image_factor that is a multiple of {}, not {}",
         preset.name, block, recipe.image_factor);
  }
  recipe.patches = preset.patches;
  recipe.patches->dtype = dtype.value_or(SHMT_FLOAT32);
}

}  // namespace

std::string VideoRecipe::canonical_text() const {
  std::string result = text("video/{}", kVideoAlgorithmVersion);
  result +=
      nframes ? text(" nframes={}", *nframes) : text(" fps={} frames={}..{}", fps, min_frames, max_frames);
  result += text(" factor={} pixels={}..{}", image_factor, min_pixels, max_pixels);
  if (total_pixels) result += text(" total={}", *total_pixels);
  if (start > 0) result += text(" start={}", start);
  if (end) result += text(" end={}", *end);
  if (max_shift > 0) result += text(" shift={}", max_shift);
  // The side stands for the mean and the deviation too: no two formats share one.
  if (patches) result += text(" patches={} {}", patches->side, dtype_name(patches->dtype));
  return result;
}

VideoRecipe parse_video_recipe(Options& options) {
  const Preset& preset = options.preset(kVideoPresets);
  VideoRecipe recipe;
  parse_frame_count(options, preset, recipe);
  parse_times(options, recipe);
  parse_size(options, preset, recipe);
  parse_output(options, preset, recipe);
  return recipe;
}

}  // namespace shmt
