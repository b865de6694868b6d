include_directories(${PROJECT_SOURCE_DIR})

add_executable(bench-registry registry.cpp)
target_link_libraries(bench-registry PRIVATE shmtensor)

add_executable(bench-jpeg-decode jpeg_decode.cpp)
target_link_libraries(bench-jpeg-decode PRIVATE PkgConfig::Jpeg)

add_library(bench-log-mel MODULE log_mel.cpp)
target_link_libraries(bench-log-mel PRIVATE shmt_audio)

find_path(ICEORYX_INCLUDE_DIR iceoryx_posh/popo/untyped_publisher.hpp
  PATH_SUFFIXES iceoryx/v2.0.3 iceoryx/v2.0.5 iceoryx/v2.0.6)
if(ICEORYX_INCLUDE_DIR)
  add_executable(bench-handoff handoff.cpp iceoryx_link.cpp shmtensor_links.cpp)
  target_include_directories(bench-handoff SYSTEM PRIVATE ${ICEORYX_INCLUDE_DIR})
  target_link_libraries(bench-handoff PRIVATE shmtensor iceoryx_posh iceoryx_hoofs iceoryx_platform)
endif()
