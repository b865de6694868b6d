find_package(doctest REQUIRED)
include_directories(${PROJECT_SOURCE_DIR})
add_compile_options(-O0)  # what they test is optimised, and they would take longer to optimise than to run

add_library(shmt_doctest_main STATIC support/doctest_main.cpp)
target_link_libraries(shmt_doctest_main PUBLIC doctest::doctest)
target_compile_definitions(shmt_doctest_main PUBLIC DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

# shmt_add_suite(NAME SOURCES file... LIBRARIES target...) builds the doctest suite test-NAME.
function(shmt_add_suite name)
  cmake_parse_arguments(SUITE "" "" "SOURCES;LIBRARIES" ${ARGN})
  add_executable(test-${name} ${SUITE_SOURCES})
  target_link_libraries(test-${name} PRIVATE shmt_doctest_main ${SUITE_LIBRARIES})
  add_test(NAME ${name} COMMAND test-${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

add_subdirectory(audio)
add_subdirectory(chaos)
add_subdirectory(client)
add_subdirectory(cuda)
add_subdirectory(daemon)
add_subdirectory(disk)
add_subdirectory(fuzz)
add_subdirectory(gateway)
add_subdirectory(precompute)
add_subdirectory(store)
add_subdirectory(support)
add_subdirectory(video)
