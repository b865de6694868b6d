#include "daemon/media/video/video.hpp"

#include "libshm/format/error.hpp"

namespace shmt {

std::string compute_video(int, const VideoRecipe&, Output&) {
  fail(SHMT_UNSUPPORTED, "this build has no video");
}

}  // namespace shmt
