add_library(shmt_format STATIC
  error.cpp frame.cpp layout.cpp lease_scan.cpp names.cpp record.cpp registry_view.cpp segment.cpp system.cpp
  tensor_spec.cpp user_text.cpp)
target_include_directories(shmt_format PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(shmt_format SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
target_compile_definitions(shmt_format PUBLIC SHMT_VERSION="${PROJECT_VERSION}")
# Header-only, so that libshmtensor.so needs nothing but the C and C++ runtimes.
target_link_libraries(shmt_format PRIVATE fmt::fmt-header-only PUBLIC Threads::Threads rt)
