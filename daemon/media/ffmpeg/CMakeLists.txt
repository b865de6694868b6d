add_library(shmt_ffmpeg STATIC decoder.cpp error_log.cpp input.cpp)
target_link_libraries(shmt_ffmpeg PUBLIC shmt_format PkgConfig::FFmpeg)
