// What a request would make of an image or a video, from its size and its number of frames alone.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "features/size.hpp"
#include "features/video/scan/frame_clock.hpp"

namespace shmt::probe {

// `request` is ProbeRecipe's. These throw what the request itself would for its options and for that size.
nlohmann::json predict_image(const std::string& request, Size upright);
nlohmann::json predict_video(const std::string& request, Size upright, const video::FrameClock& clock);

}  // namespace shmt::probe
