# The programs through which the media suites compute. The portable wheel's build has them too.
add_executable(media-dump media_dump.cpp)
target_link_libraries(media-dump PRIVATE shmt_features nlohmann_json::nlohmann_json PkgConfig::Highway)

add_executable(video-work ../video/video_work.cpp)
target_link_libraries(video-work PRIVATE shmt_features)
target_link_options(video-work PRIVATE -Wl,--wrap=avcodec_receive_frame)
