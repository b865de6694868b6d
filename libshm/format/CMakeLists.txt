add_library(shmt_format STATIC error.cpp tensor_spec.cpp user_text.cpp)
target_include_directories(shmt_format PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(shmt_format SYSTEM PRIVATE ${BOOST_INCLUDE_DIR})
# Header-only, so that libshmtensor.so needs nothing but the C and C++ runtimes.
target_link_libraries(shmt_format PRIVATE fmt::fmt-header-only)
