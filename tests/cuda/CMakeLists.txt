# Tests find it as libcuda.so.1 through LD_LIBRARY_PATH. It is never installed.
add_library(cuda-stand-in MODULE stand_in.cpp stand_in_memory.cpp stand_in_streams.cpp)
target_include_directories(cuda-stand-in PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(cuda-stand-in PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in)

# It needs a daemon and a driver, so test_objects.py runs it and ctest does not.
add_executable(cuda-client-test client_test.cpp)
target_link_libraries(cuda-client-test PRIVATE shmt_doctest_main shmtensor ${CMAKE_DL_LIBS})
