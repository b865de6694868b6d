#include "features/recipe/video_recipe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <tuple>

#include "files/digest.hpp"
#include "libshm/base/error.hpp"
#include "libshm/format/tensor_spec.hpp"

namespace shmt {
namespace {

constexpr int64_t kMaxOptionPixels = int64_t{8192} * 8192;
constexpr int64_t kMaxOptionSide = 16384;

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
    Preset{"qwen2-vl", 2, 768, true, kQwen25Patches},
    Preset{"qwen2.5-vl", 2, 768, true, kQwen25Patches},
    Preset{"qwen2.5-omni", 2, 768, true, kQwen25Patches},
    Preset{"qwen3-vl", 2, 768, true, kQwen3Patches},
    Preset{"qwen3-omni", 2, 768, true, kQwen3Patches},
};

void parse_indices(Options& options, VideoRecipe& recipe) {
  options.exclude("indices", {"fps", "nframes", "min_frames", "max_frames", "start", "end", "max_shift"});
  auto indices = options.integers("indices", 0, INT32_MAX);
  if (!indices) return;
  if (indices->empty()) fail(SHMT_INVALID_ARGUMENT, "option indices names no frame");
  recipe.indices = std::move(*indices);
}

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

void parse_fixed_size(Options& options, VideoRecipe& recipe) {
  options.exclude("size", {"image_factor", "min_pixels", "max_pixels", "total_pixels"});
  if (options.is_text("size")) {
    recipe.keeps_source_size = options.choice("size", {"source"}).has_value();
  } else if (const auto sides = options.integers("size", 1, kMaxOptionSide)) {
    if (sides->size() != 2) fail(SHMT_INVALID_ARGUMENT, R"(option size is (height, width), or "source")");
    recipe.size = {static_cast<int>(sides->front()), static_cast<int>(sides->back())};
  }
}

void parse_pixel_budget(Options& options, const Preset& preset, VideoRecipe& recipe) {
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
  recipe.channels_last = options.flag("channels_last").value_or(false);
  if (!patches) {
    if (dtype) fail(SHMT_INVALID_ARGUMENT, R"(frames are always uint8: dtype needs output="patches")");
    return;
  }
  if (recipe.channels_last)
    fail(SHMT_INVALID_ARGUMENT, "channels_last is for frames: patches have one layout");
  if (recipe.size) preset.patches.check_fits(*recipe.size);
  const int block = kPatchesPerBlockSide * preset.patches.side;
  if (recipe.image_factor % block != 0) {
    fail(SHMT_INVALID_ARGUMENT, "the patches of {} need an image_factor that is a multiple of {}, not {}",
         preset.name, block, recipe.image_factor);
  }
  recipe.patches = preset.patches;
  recipe.patches->dtype = dtype.value_or(SHMT_FLOAT32);
}

}  // namespace

void PatchFormat::check_fits(Size size) const {
  const int block = kPatchesPerBlockSide * side;
  if (size.height % block == 0 && size.width % block == 0) return;
  fail(SHMT_INVALID_ARGUMENT, "patches need a size in multiples of {}, and it is ({}, {})", block,
       size.height, size.width);
}

std::string VideoRecipe::canonical_text() const {
  std::string result = text("video/{} track={}", kVideoAlgorithmVersion, track.value_or(-1));
  if (!indices.empty()) {
    result += " indices=" + sha256(fmt::format("{}", fmt::join(indices, ",")));
  } else if (nframes) {
    result += text(" nframes={}", *nframes);
  } else {
    result += text(" fps={} frames={}..{}", fps, min_frames, max_frames);
  }
  if (size) {
    result += text(" size={}x{}", size->height, size->width);
  } else if (keeps_source_size) {
    result += " size=source";
  } else {
    result += text(" factor={} pixels={}..{} total={}", image_factor, min_pixels, max_pixels,
                   total_pixels.value_or(0));
  }
  if (start > 0) result += text(" start={}", start);
  if (end) result += text(" end={}", *end);
  if (max_shift > 0) result += text(" shift={}", max_shift);
  if (channels_last) result += " channels_last";
  if (patches) {
    result += fmt::format(" patches={}x{}x{} mean={} deviation={} {}", patches->side, kPatchesPerBlockSide,
                          kFramesPerPatch, fmt::join(patches->mean, ","), fmt::join(patches->deviation, ","),
                          dtype_name(patches->dtype));
  }
  return result;
}

VideoRecipe parse_video_recipe(Options& options) {
  const Preset& preset = options.preset(kVideoPresets);
  VideoRecipe recipe;
  recipe.track = options.track();
  parse_indices(options, recipe);
  parse_frame_count(options, preset, recipe);
  parse_times(options, recipe);
  parse_fixed_size(options, recipe);
  parse_pixel_budget(options, preset, recipe);
  parse_output(options, preset, recipe);
  return recipe;
}

}  // namespace shmt
