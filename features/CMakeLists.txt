# What the daemon needs, which links no codec.
add_library(shmt_recipe STATIC
  recipe/audio_recipe.cpp recipe/options.cpp recipe/recipe.cpp recipe/source_identity.cpp
  recipe/video_recipe.cpp)
target_link_libraries(shmt_recipe PUBLIC shmt_format fmt::fmt PRIVATE shmt_digest nlohmann_json::nlohmann_json)

add_library(shmt_ffmpeg STATIC ffmpeg/decoder.cpp ffmpeg/error_log.cpp ffmpeg/input.cpp ffmpeg/tracks.cpp)
target_link_libraries(shmt_ffmpeg PUBLIC shmt_format PkgConfig::FFmpeg)

add_library(shmt_pixels STATIC pixels/patches.cpp pixels/resizer.cpp)
target_link_libraries(shmt_pixels PUBLIC shmt_recipe PRIVATE PkgConfig::Highway)

add_library(shmt_audio STATIC
  audio/clip.cpp audio/ffmpeg_source.cpp audio/framing.cpp audio/log_mel.cpp audio/mel_bank.cpp
  audio/resampler.cpp audio/samples.cpp audio/sndfile_source.cpp audio/waveform.cpp)
target_link_libraries(shmt_audio
  PUBLIC shmt_recipe PRIVATE shmt_ffmpeg PkgConfig::Highway PkgConfig::Sndfile PkgConfig::Soxr)
# The kernels keep vectors in arrays, which needs a size that is known when compiling.
target_compile_definitions(shmt_audio PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")

add_library(shmt_video STATIC
  video/av1.cpp video/avi_order.cpp video/bitstream.cpp video/canvas.cpp video/frame_clock.cpp
  video/in_order.cpp video/missing_frames.cpp video/mpeg4.cpp video/orientation.cpp
  video/packet_reader.cpp video/painter.cpp video/rgb_converter.cpp video/run_decoder.cpp video/sampling.cpp
  video/shift.cpp video/skipping.cpp video/source.cpp video/timeline.cpp video/timing.cpp)
target_link_libraries(shmt_video PUBLIC shmt_pixels shmt_ffmpeg)

# Each kind's entry, together, so that the JSON library is compiled once.
add_library(shmt_features STATIC audio/audio.cpp compute.cpp probe/probe.cpp video/video.cpp)
target_link_libraries(shmt_features PUBLIC shmt_audio shmt_video PRIVATE nlohmann_json::nlohmann_json)

shmt_optimise(shmt_recipe shmt_ffmpeg shmt_features LIGHTLY)
shmt_optimise(shmt_audio shmt_pixels FULLY)
# Highway compiles such a file once for each instruction set, by having it include itself.
set_source_files_properties(audio/log_mel.cpp audio/samples.cpp pixels/resizer.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
