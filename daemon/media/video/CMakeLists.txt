add_library(shmt_video STATIC
  bitstream.cpp canvas.cpp in_order.cpp missing_frames.cpp orientation.cpp packet_reader.cpp painter.cpp
  patches.cpp resizer.cpp rgb_converter.cpp run_decoder.cpp sampling.cpp shift.cpp skipping.cpp source.cpp
  timeline.cpp video.cpp)
target_link_libraries(shmt_video
  PUBLIC shmt_recipe
  PRIVATE shmt_ffmpeg PkgConfig::Highway nlohmann_json::nlohmann_json Threads::Threads)
