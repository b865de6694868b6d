#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "features/recipe/image_recipe.hpp"
#include "features/size.hpp"

namespace shmt {

// Raise this whenever the same recipe starts to give other bytes.
inline constexpr int kVideoAlgorithmVersion = 2;

inline constexpr int64_t kMaxSampledFrames = 65536;

// The models take frames in pairs.
inline constexpr int kFramesPerPatch = 2;

// Which reference library is followed in choosing the frames, sizing and resizing them.
enum class VideoRules : uint8_t { kQwenUtilities, kQwen2Processor, kQwen3Processor };

// docs/video.md defines each field.
struct VideoRecipe {
  VideoRules rules = VideoRules::kQwenUtilities;
  std::optional<int> track;

  std::vector<int64_t> indices;  // unless empty, replaces the next two groups

  std::optional<int64_t> nframes;  // replaces the next three
  double fps = 0;                  // of a processor, 0 takes every frame
  int64_t min_frames = 0;
  int64_t max_frames = 0;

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
  bool is_resized_again = false;

  std::optional<int64_t> max_video_tokens;  // a processor's, if it caps the pixels of a frame
  Resampling resampling;

  PatchFormat patches;
  std::optional<Normalisation> normalisation;  // nullopt for output="frames"
  bool channels_last = false;

  std::string canonical_text() const;
};

// However many frames share total_pixels, each may have this many.
inline int64_t least_pixel_budget(int64_t min_pixels) {
  return static_cast<int64_t>(static_cast<double>(min_pixels) * 1.05);
}

VideoRecipe parse_video_recipe(Options& options);

// Fills in the number of frames, their size and their patches, as the video processor in the option "preset"
// has them. The options for those replace its settings.
void read_video_processor(Options& options, VideoRecipe& recipe);

}  // namespace shmt
