add_library(shmt_loop STATIC event_loop.cpp thread_executor.cpp)
target_link_libraries(shmt_loop PUBLIC shmt_base PkgConfig::Systemd)
