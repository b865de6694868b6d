# What the daemon needs, which links no codec.
add_library(shmt_recipe STATIC
  recipe/audio_recipe.cpp recipe/file_system.cpp recipe/image_classes.cpp
  recipe/image_processors.cpp recipe/image_recipe.cpp
  recipe/model_settings.cpp recipe/normalisation.cpp recipe/options.cpp recipe/outdated.cpp recipe/probe_recipe.cpp
  recipe/recipe.cpp
  recipe/resampling.cpp recipe/resized_recipe.cpp recipe/source_identity.cpp
  recipe/size_rule.cpp recipe/video_classes.cpp recipe/video_processors.cpp recipe/video_recipe.cpp)
target_link_libraries(shmt_recipe PUBLIC shmt_format fmt::fmt PRIVATE shmt_digest)

add_library(shmt_layout STATIC layout/finished_result.cpp layout/pixel_layout.cpp layout/pixel_writer.cpp)
target_link_libraries(shmt_layout PUBLIC shmt_recipe)

add_library(shmt_disk STATIC disk/folder.cpp disk/marks.cpp disk/names.cpp disk/result_file.cpp disk/trimmer.cpp)
target_link_libraries(shmt_disk PUBLIC shmt_layout PRIVATE shmt_digest shmt_safetensors PkgConfig::Deflate)

add_library(shmt_ffmpeg STATIC
  ffmpeg/decoder.cpp ffmpeg/error_log.cpp ffmpeg/input.cpp ffmpeg/layouts.cpp ffmpeg/losses.cpp ffmpeg/mp3.cpp
  ffmpeg/ogg_pages.cpp ffmpeg/tracks.cpp ffmpeg/transport_stream.cpp)
target_link_libraries(shmt_ffmpeg PUBLIC shmt_format PkgConfig::FFmpeg)

add_library(shmt_pixels STATIC
  pixels/area_sizing.cpp pixels/exact_filter.cpp pixels/exact_kernels.cpp pixels/exact_passes.cpp
  pixels/exact_resizer.cpp pixels/fitting.cpp pixels/frames.cpp pixels/orientation.cpp pixels/tile_plan.cpp
  pixels/picture.cpp pixels/resizer.cpp pixels/sizing.cpp)
target_link_libraries(shmt_pixels PUBLIC shmt_recipe PRIVATE PkgConfig::Highway)

add_library(shmt_audio STATIC
  audio/clip.cpp audio/ffmpeg_source.cpp audio/framing.cpp audio/gaps.cpp audio/interleaver.cpp audio/log_mel.cpp
  audio/mel_bank.cpp audio/polyphase.cpp audio/polyphase_kernel.cpp audio/resampler.cpp audio/samples.cpp
  audio/sndfile_source.cpp audio/torchcodec.cpp audio/waveform.cpp)
target_link_libraries(shmt_audio
  PUBLIC shmt_recipe PRIVATE shmt_ffmpeg PkgConfig::Highway PkgConfig::Sndfile PkgConfig::Soxr)
# The kernels keep vectors in arrays, which needs a size that is known when compiling.
foreach(target shmt_audio shmt_pixels)
  target_compile_definitions(${target} PRIVATE
    "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)")
endforeach()

add_library(shmt_image STATIC
  image/avif.cpp image/bmp.cpp image/decoder.cpp image/exif.cpp image/gif.cpp image/heif.cpp image/ico.cpp
  image/jpeg.cpp image/jpeg2000.cpp image/jxl.cpp image/png.cpp image/png_filters.cpp image/pnm.cpp
  image/raw_pixels.cpp image/conveyor.cpp image/read_resized.cpp image/split_jpeg.cpp image/samples.cpp image/tga.cpp image/tiff.cpp image/tiling.cpp
  image/webp.cpp image/webp_animation.cpp image/wide_samples.cpp)
target_link_libraries(shmt_image
  PUBLIC shmt_pixels PRIVATE shmt_ffmpeg GIF::GIF PkgConfig::Deflate PkgConfig::Jpeg PkgConfig::Tiff PkgConfig::Webp
  PkgConfig::Zlib PkgConfig::Avif PkgConfig::Jxl PkgConfig::OpenJpeg)
if(Heif_FOUND)
  target_compile_definitions(shmt_image PRIVATE SHMT_HAS_HEIF)
  target_link_libraries(shmt_image PRIVATE PkgConfig::Heif)
endif()

add_library(shmt_video STATIC
  video/headers/av1.cpp video/headers/bitstream.cpp video/headers/mpeg4.cpp
  video/scan/avi_order.cpp video/scan/frame_clock.cpp video/scan/missing_frames.cpp video/scan/orientation.cpp
  video/scan/source.cpp video/scan/timeline.cpp video/scan/timing.cpp
  video/sampling/glm_sampling.cpp video/sampling/model_sampling.cpp video/sampling/sampling.cpp video/sampling/shift.cpp
  video/paint/canvas.cpp video/paint/model_tensors.cpp video/paint/painter.cpp video/paint/rgb_converter.cpp
  video/decode/image_list.cpp video/decode/in_order.cpp video/decode/packet_reader.cpp video/decode/run_decoder.cpp
  video/decode/skipping.cpp video/decode/animation.cpp)
target_link_libraries(shmt_video PUBLIC shmt_image shmt_ffmpeg)

# Each kind's entry, together, so that the JSON library is compiled once.
add_library(shmt_features STATIC
  audio/audio.cpp decoders.cpp image/image.cpp image/metadata.cpp image/resized.cpp
  probe/image_probe.cpp probe/prediction.cpp probe/probe.cpp probe/tokens.cpp video/video.cpp)
target_link_libraries(shmt_features PUBLIC shmt_audio shmt_layout shmt_video PRIVATE
  PkgConfig::Jpeg PkgConfig::Sndfile PkgConfig::Soxr PkgConfig::Tiff PkgConfig::Webp)

shmt_optimise(shmt_recipe shmt_disk shmt_ffmpeg shmt_features LIGHTLY)
shmt_optimise(shmt_audio shmt_pixels FULLY)
# Highway compiles such a file once for each instruction set, by having it include itself.
set_source_files_properties(audio/log_mel.cpp audio/samples.cpp pixels/exact_kernels.cpp pixels/resizer.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(audio/polyphase_kernel.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# A fused multiply-add could round a weight or a size the other way.
foreach(target shmt_layout shmt_pixels shmt_video)
  target_compile_options(${target} PRIVATE $<$<NOT:$<STREQUAL:${CMAKE_SYSTEM_PROCESSOR},x86_64>>:-ffp-contract=off>)
endforeach()
