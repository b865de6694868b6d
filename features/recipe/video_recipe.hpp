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

// Which reference library or processor is followed in choosing the frames. The numbers are in keys.
enum class VideoRules : uint8_t {
  kQwenUtilities,
  kQwen2Processor,
  kQwen3Processor,
  kPlain,  // of the processors that have no rule of their own
  kErnie,
  kInternVl,
  kGlm4v,
  kGlm46v,
  kGlmga,
  kGlm5,
};

inline bool is_glm(VideoRules rules) { return rules >= VideoRules::kGlm4v; }

// The tensors beside the patches and their grid.
enum class VideoExtras : uint8_t {
  kSecondsPerGrid,
  kNone,
  kChunks,         // the grid has a row for each chunk, and num_chunks_per_video counts them
  kFullMask,       // video_merge_sizes, and a video_compression_mask that keeps every token
  kMaskOfChanges,  // the same, but it keeps only those that differ from the frame before
};

// Of a processor that gives normalised frames, and no patches.
struct WholeFrames {
  SizeRule size;
  std::optional<Size> crop;
  bool is_named_as_images = false;  // pixel_values, not pixel_values_videos
};

// docs/video.md defines each field.
struct VideoRecipe {
  VideoRules rules = VideoRules::kQwenUtilities;
  std::optional<int> track;

  std::vector<int64_t> indices;  // unless empty, replaces the next two groups

  std::optional<int64_t> nframes;  // replaces the next three
  double fps = 0;                  // of a processor, 0 takes every frame
  int64_t min_frames = 0;
  int64_t max_frames = 0;
  double max_duration = 0;        // GLM's, in seconds
  bool thins_all_frames = false;  // with no rate or number, max_frames still holds

  double start = 0;
  std::optional<double> end;
  double max_shift = 0;

  // Any of these replaces the next group.
  std::optional<Size> size;
  bool keeps_source_size = false;
  std::optional<WholeFrames> whole_frames;

  int64_t image_factor = 0;
  int64_t min_pixels = 0;
  double max_pixels = 0;
  std::optional<double> total_pixels;
  bool is_resized_again = false;

  AreaRule area_rule = AreaRule::kQwen;     // a processor's
  int64_t max_frame_pixels = 0;             // for AreaRule::kHunyuan
  std::optional<int64_t> max_video_tokens;  // a processor's, if it caps the pixels of a frame
  Resampling resampling;

  PatchFormat patches;
  VideoExtras extras = VideoExtras::kSecondsPerGrid;
  int chunk_groups = 0;                        // the groups of frames in a chunk
  std::optional<Normalisation> normalisation;  // nullopt for output="frames"
  bool channels_last = false;

  // A model's tensors repeat the last frame until their number is a multiple of this.
  int frames_in_a_token() const { return rules == VideoRules::kErnie ? kFramesPerPatch : patches.frames; }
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
