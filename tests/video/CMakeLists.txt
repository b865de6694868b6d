add_executable(video-work video_work.cpp)
target_link_libraries(video-work PRIVATE shmt_features)
target_link_options(video-work PRIVATE -Wl,--wrap=avcodec_receive_frame)

shmt_add_suite(video SOURCES bitstream_test.cpp recipe_test.cpp sampling_test.cpp
  LIBRARIES shmt_features)
