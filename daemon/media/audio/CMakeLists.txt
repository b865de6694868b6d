add_library(shmt_audio STATIC
  audio.cpp clip.cpp ffmpeg_source.cpp framing.cpp log_mel.cpp mel_bank.cpp resampler.cpp samples.cpp
  sndfile_source.cpp)
target_link_libraries(shmt_audio
  PUBLIC shmt_recipe
  PRIVATE shmt_ffmpeg nlohmann_json::nlohmann_json PkgConfig::Highway PkgConfig::Sndfile PkgConfig::Soxr)
# The kernels keep vectors in arrays, which needs a size that is known when compiling.
target_compile_definitions(shmt_audio PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
