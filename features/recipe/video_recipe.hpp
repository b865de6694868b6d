#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include <vector>
#include "features/pixels/size.hpp"
#include "features/recipe/options.hpp"

namespace shmt {

// Raise this whenever the same recipe starts to give other bytes.
inline constexpr int kVideoAlgorithmVersion = 2;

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

  // Throws InvalidArgument unless frames of this size divide into blocks of patches.
  void check_fits(Size size) const;
};

// docs/video.md defines each field.
struct VideoRecipe {
  std::optional<int> track;

  std::vector<int64_t> indices;  // unless empty, replaces the next two groups

  std::optional<int64_t> nframes;  // even; replaces the next three
  double fps = 0;
  int64_t min_frames = 0;  // even
  int64_t max_frames = 0;  // even

  double start = 0;
  std::optional<double> end;
  double max_shift = 0;

  // Either of these replaces the next group.
  std::optional<Size> size;
  bool keeps_source_size = false;

  int64_t image_factor = 0;
  int64_t min_pixels = 0;
  double max_pixels = 0;
  std::optional<double> total_pixels;

  std::optional<PatchFormat> patches;  // nullopt for output="frames"
  bool channels_last = false;

  std::string canonical_text() const;
};

// However many frames share total_pixels, each may have this many.
inline int64_t least_pixel_budget(int64_t min_pixels) {
  return static_cast<int64_t>(static_cast<double>(min_pixels) * 1.05);
}

VideoRecipe parse_video_recipe(Options& options);

}  // namespace shmt
