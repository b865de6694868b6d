#include "features/compute.hpp"

#include "features/audio/audio.hpp"
#include "features/image/image.hpp"
#include "features/probe/probe.hpp"
#include "features/video/video.hpp"

namespace shmt {

std::string compute(MediaFile& file, const Recipe& recipe, Output& output) {
  return std::visit([&](const auto& details) { return compute(file, details, output); }, recipe.details);
}

}  // namespace shmt
