#include "features/compute.hpp"

#include "features/audio/audio.hpp"
#include "features/video/video.hpp"

namespace shmt {

std::string compute(int fd, const Recipe& recipe, Output& output) {
  return std::visit([&](const auto& details) { return compute(fd, details, output); }, recipe.details);
}

}  // namespace shmt
