// A video's way to tensors, by folder. Each builds on those before it:
//   headers/   what a packet's first bytes say about its picture
//   scan/      the stream's packets and the time of each frame, found without decoding
//   sampling/  which frames to take, and at which size
//   paint/     from a decoded frame to its place in the result
//   decode/    the ways to get those frames: skipping what is not needed, in order, or from a list of images
#pragma once

#include <string>

#include "features/media_file.hpp"
#include "features/output.hpp"
#include "features/recipe/video_recipe.hpp"

namespace shmt {

// Samples, resizes and lays out the frames of one of the file's video streams; returns the metadata as JSON.
std::string compute(const MediaFile& file, const VideoRecipe& recipe, Output& output);

}  // namespace shmt
