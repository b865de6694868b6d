#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "features/recipe/options.hpp"

namespace shmt {

inline constexpr int64_t kMaxSampledFrames = 65536;

// The models take frames in pairs, and merge patches two by two.
inline constexpr int kFramesPerPatch = 2;
inline constexpr int kPatchesPerBlockSide = 2;

// How a model's vision encoder takes its pixels.
struct PatchFormat {
  int side = 0;
  std::array<float, 3> mean{};
  std::array<float, 3> deviation{};
  shmt_dtype dtype = SHMT_FLOAT32;
};

// docs/video.md defines each field.
struct VideoRecipe {
  std::optional<int64_t> nframes;  // even; replaces the next three
  double fps = 0;
  int64_t min_frames = 0;  // even
  int64_t max_frames = 0;  // even

  double start = 0;
  std::optional<double> end;
  double max_shift = 0;

  int64_t image_factor = 0;
  int64_t min_pixels = 0;
  double max_pixels = 0;
  std::optional<double> total_pixels;

  std::optional<PatchFormat> patches;  // nullopt for output="frames"

  std::string canonical_text() const;
};

// However many frames share total_pixels, each may have this many.
inline int64_t least_pixel_budget(int64_t min_pixels) {
  return static_cast<int64_t>(static_cast<double>(min_pixels) * 1.05);
}

VideoRecipe parse_video_recipe(Options& options);

}  // namespace shmt
