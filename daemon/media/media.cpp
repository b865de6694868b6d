#include "daemon/media/media.hpp"

#include "daemon/media/audio/audio.hpp"
#include "daemon/media/video/video.hpp"

namespace shmt {

std::string compute(int fd, const Recipe& recipe, Output& output) {
  if (const auto* audio = std::get_if<AudioRecipe>(&recipe)) return compute_audio(fd, *audio, output);
  return compute_video(fd, std::get<VideoRecipe>(recipe), output);
}

}  // namespace shmt
