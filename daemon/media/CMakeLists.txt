add_subdirectory(ffmpeg)
add_subdirectory(audio)
add_subdirectory(video)

add_library(shmt_media STATIC media.cpp)
target_link_libraries(shmt_media PUBLIC shmt_audio shmt_video)
