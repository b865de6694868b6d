#pragma once

#include "features/recipe/video_recipe.hpp"

namespace shmt {

// Fills in the number of frames, their size and their patches, as the video processor with these settings has
// them. The options for those replace its settings.
void read_video_processor(std::string_view settings, Options& options, VideoRecipe& recipe);

}  // namespace shmt
