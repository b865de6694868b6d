// From a media file and a recipe to tensors.
#pragma once

#include <cmath>
#include <memory>
#include <string>

#include "features/output.hpp"
#include "features/recipe/recipe.hpp"

namespace shmt {

namespace video {
struct Timeline;
}

struct MediaFile {
  // A regular file. Its offset is shared with a client, so it is neither used nor moved.
  int fd;
  // A probe leaves its scan here, and a video request that finds one needs none of its own.
  std::shared_ptr<const video::Timeline> scan{};
  Damaged damaged = Damaged::kRefuse;  // the recipe's
};

// These decode the file into `output`, and return the metadata as a JSON object. They throw BadMedia or
// InvalidArgument. docs/audio.md, docs/image.md and docs/video.md list the tensors and the metadata.
// Pixels are written as uint8, and FinishedResult makes a model's tensors of them.
std::string compute(const MediaFile& file, const AudioRecipe& recipe, Output& output);
std::string compute(const MediaFile& file, const ImageRecipe& recipe, Output& output);
std::string compute(const MediaFile& file, const ResizedRecipe& recipe, Output& output);
std::string compute(const MediaFile& file, const VideoRecipe& recipe, Output& output);
std::string compute(MediaFile& file, const ProbeRecipe& recipe, Output& output);  // which has no tensors

inline std::string compute(MediaFile& file, const Recipe& recipe, Output& output) {
  file.damaged = recipe.damaged;
  return std::visit([&](const auto& details) { return compute(file, details, output); }, recipe.details);
}

// To microseconds, which keeps a time short in the metadata. Adding 0.0 turns -0.0 into 0.
inline double rounded_seconds(double seconds) { return std::round(seconds * 1e6) / 1e6 + 0.0; }

}  // namespace shmt
