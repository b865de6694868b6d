// How many placeholder tokens a model's processor puts into a prompt for a picture. The tokens that only mark
// its start, its end or a tile are not counted. Nothing if the settings do not determine it.
#pragma once

#include <optional>

#include "features/recipe/model_settings.hpp"

namespace shmt::probe {

std::optional<int64_t> tokens_of_patches(const ModelSettings& settings, const PatchFormat& format, Size size,
                                         int64_t groups_of_frames);
std::optional<int64_t> tokens_of_tiles(const ModelSettings& settings, Size tile, int64_t tiles);

}  // namespace shmt::probe
