add_library(shmt_base STATIC blake3.cpp cgroup.cpp error.cpp json.cpp system.cpp user_text.cpp)
target_include_directories(shmt_base PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(shmt_base SYSTEM PUBLIC ${BOOST_INCLUDE_DIR})
target_compile_definitions(shmt_base PUBLIC SHMT_VERSION="${PROJECT_VERSION}")
# Header-only, so that libshmtensor.so needs nothing but the C and C++ runtimes.
target_link_libraries(shmt_base PRIVATE fmt::fmt-header-only PUBLIC nlohmann_json::nlohmann_json Threads::Threads rt)
shmt_optimise(shmt_base LIGHTLY)
# Options of its own also keep it out of the unity build.
set_source_files_properties(blake3.cpp PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
