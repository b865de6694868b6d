#include "daemon/media/audio/audio.hpp"

#include "libshm/format/error.hpp"

namespace shmt {

std::string compute_audio(int, const AudioRecipe&, Output&) {
  fail(SHMT_UNSUPPORTED, "this build has no audio");
}

}  // namespace shmt
