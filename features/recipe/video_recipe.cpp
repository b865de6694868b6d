#include "features/recipe/video_recipe.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <tuple>

#include "features/recipe/options.hpp"
#include "files/digest.hpp"
#include "libshm/base/error.hpp"

namespace shmt {
namespace {

constexpr int64_t kMaxOptionPixels = int64_t{8192} * 8192;
constexpr int64_t kMaxOptionSide = 16384;

struct PresetPatches {
  int side;
  std::array<float, 3> mean;
  std::array<float, 3> deviation;
};

constexpr PresetPatches kQwen25Patches{
    14, {0.48145466F, 0.4578275F, 0.40821073F}, {0.26862954F, 0.26130258F, 0.27577711F}};
constexpr PresetPatches kQwen3Patches{16, {0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}};

struct Preset {
  std::string_view name;
  double fps;
  int64_t max_frames;
  bool token_budget;  // sizes are counted in the model's tokens, as qwen-vl-utils does
  PresetPatches patches;
};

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

void parse_fixed_size(Options& options, VideoRecipe& recipe) {
  options.exclude("size", {"image_factor", "min_pixels", "max_pixels", "total_pixels"});
  if (options.has_model_settings() && options.json("size").is_object()) return;  // a setting
  if (options.json("size").is_string()) {
    recipe.keeps_source_size = options.choice("size", {"source"}).has_value();
  } else if (const auto sides = options.integers("size", 1, kMaxOptionSide)) {
    if (sides->size() != 2) fail(SHMT_INVALID_ARGUMENT, R"(option size is (height, width), or "source")");
    recipe.size = {static_cast<int>(sides->front()), static_cast<int>(sides->back())};
  }
}

void parse_pixel_budget(Options& options, const Preset& preset, VideoRecipe& recipe) {
  const int64_t block = recipe.patches.block();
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

Normalisation parse_normalisation(Options& options, const PresetPatches& preset) {
  const bool rescales = options.flag("do_rescale").value_or(true);
  const double rescale = rescales ? 1.0 / 255 : 1;
  if (options.flag("do_normalize").value_or(true))
    return Normalisation::of(preset.mean, preset.deviation, rescale);
  return rescales ? Normalisation{.scale = static_cast<float>(rescale)} : Normalisation::none();
}

void parse_named_preset(Options& options, VideoRecipe& recipe) {
  const Preset& preset = options.preset(kVideoPresets);
  recipe.patches.side = preset.patches.side;
  recipe.normalisation = parse_normalisation(options, preset.patches);
  parse_frame_count(options, preset, recipe);
  parse_pixel_budget(options, preset, recipe);
}

void parse_output(Options& options, VideoRecipe& recipe) {
  const bool patches =
      options.choice("output", {"frames", "patches", "tensors"}).value_or("frames") != "frames";
  const auto dtype = options.pixel_dtype("dtype");
  recipe.channels_last = options.flag("channels_last").value_or(false);
  recipe.is_resized_again = options.flag("resized_again").value_or(false);
  if (!patches) {
    if (dtype && dtype != SHMT_UINT8)
      fail(SHMT_INVALID_ARGUMENT, R"(frames are always uint8: dtype needs output="patches")");
    return recipe.normalisation.reset();
  }
  if (recipe.channels_last)
    fail(SHMT_INVALID_ARGUMENT, "channels_last is for frames: patches have one layout");
  if (recipe.is_resized_again) fail(SHMT_INVALID_ARGUMENT, "resized_again is for frames, not for patches");
  if (recipe.size) recipe.patches.check_fits(*recipe.size);
  if (recipe.image_factor % recipe.patches.block() != 0) {
    fail(SHMT_INVALID_ARGUMENT, "the preset's patches need an image_factor that is a multiple of {}, not {}",
         recipe.patches.block(), recipe.image_factor);
  }
  if (recipe.normalisation && dtype) recipe.normalisation->set_dtype(*dtype);
}

}  // namespace

std::string VideoRecipe::canonical_text() const {
  std::string result = text("video/{} rules={} track={} {} background=0", kVideoAlgorithmVersion,
                            static_cast<int>(rules), track.value_or(-1), resampling.canonical_text());
  if (!indices.empty()) {
    result += " indices=" + sha256(fmt::format("{}", fmt::join(indices, ",")));
  } else if (nframes) {
    result += text(" nframes={}", *nframes);
  } else {
    result += text(" fps={} frames={}..{}", fps, min_frames, max_frames);
  }
  if (rules == VideoRules::kErnie)
    result += text(" bounds={}..{} thins={}", min_frames, max_frames, thins_all_frames);
  if (max_duration > 0) result += text(" duration={}", max_duration);
  if (whole_frames) {
    const Size crop = whole_frames->crop.value_or(Size{});
    result += text(" {} crop={}x{} as_images={}", whole_frames->size.canonical_text(), crop.height,
                   crop.width, whole_frames->is_named_as_images);
  } else if (size) {
    result += text(" size={}x{}", size->height, size->width);
  } else if (keeps_source_size) {
    result += " size=source";
  } else {
    result += text(" factor={} pixels={}..{} total={}", image_factor, min_pixels, max_pixels,
                   total_pixels.value_or(0));
  }
  // Qwen's own processors are told apart by their rules alone.
  if (extras != VideoExtras::kSecondsPerGrid) {
    result += text(" area={} frame_pixels={} group={} extras={} chunk={}", static_cast<int>(area_rule),
                   max_frame_pixels, patches.frames, static_cast<int>(extras), chunk_groups);
  }
  if (max_video_tokens) result += text(" tokens={}", *max_video_tokens);
  if (start > 0) result += text(" start={}", start);
  if (end) result += text(" end={}", *end);
  if (max_shift > 0) result += text(" shift={}", max_shift);
  if (is_resized_again) result += " resized_again";
  if (channels_last) result += " channels_last";
  if (normalisation) result += text(" {} {}", patches.canonical_text(), normalisation->canonical_text());
  return result;
}

VideoRecipe parse_video_recipe(Options& options) {
  VideoRecipe recipe;
  recipe.track = options.track();
  parse_indices(options, recipe);
  std::tie(recipe.start, recipe.end) = options.time_range();
  recipe.max_shift = options.number("max_shift", 0, kMaxOptionSeconds).value_or(0);
  parse_fixed_size(options, recipe);
  recipe.resampling.backend = parse_backend(options);
  if (options.has_model_settings()) {
    read_video_processor(options, recipe);
  } else {
    parse_named_preset(options, recipe);
  }
  parse_background(options);  // only checked: a list of images carries its own
  parse_output(options, recipe);
  if (!recipe.indices.empty()) recipe.fps = 0;
  return recipe;
}

}  // namespace shmt
