// Where torchcodec gives other samples than all of a file's frames, joined end to end.
#pragma once

#include "features/ffmpeg/handles.hpp"
#include "features/ffmpeg/input.hpp"
#include "features/recipe/audio_recipe.hpp"

namespace shmt::audio {

// Throws Unsupported for such a file. `first` is the stream's first frame.
void require_reading_of_torchcodec(const ffmpeg::Input& input, const AVStream& stream, const AVFrame& first,
                                   const AudioRecipe& recipe);

// torchcodec's own length of the stream, in seconds; 0 if the file does not tell.
double seconds_for_torchcodec(const ffmpeg::Input& input, const AVStream& stream);

}  // namespace shmt::audio
