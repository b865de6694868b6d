# Compiler settings and output folders shared by every target.
include(GNUInstallDirs)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Most of a file's time to compile goes on headers, so each target is compiled as one file.
option(CMAKE_UNITY_BUILD "Compile each target's files together" ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# shmt_optimise(TARGET... LIGHTLY|FULLY), for code that seldom runs and for loops over samples and pixels.
function(shmt_optimise)
  cmake_parse_arguments(LEVEL "LIGHTLY;FULLY" "" "" ${ARGN})
  foreach(target IN LISTS LEVEL_UNPARSED_ARGUMENTS)
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:$<IF:$<BOOL:${LEVEL_FULLY}>,-O3,-O1>>)
    if(SHMTENSOR_SANITIZE AND LEVEL_LIGHTLY)
      target_compile_options(${target} PRIVATE ${seldom_run_options})
      target_precompile_headers(${target} REUSE_FROM shmt_headers)
    endif()
  endforeach()
endfunction()

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fno-semantic-interposition)
if(SHMTENSOR_WERROR)
  add_compile_options(-Werror)
endif()
# GCC 12 reports overlaps that cannot happen inside std::string's operator+ (GCC bug 105329).
add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>)
if(SHMTENSOR_SANITIZE STREQUAL thread)
  # It does not model fences; ours order other processes, which it cannot see anyway.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()
if(SHMTENSOR_SANITIZE)
  add_compile_options(-fsanitize=${SHMTENSOR_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SHMTENSOR_SANITIZE})
endif()

# Instrumented code that seldom runs takes longer to optimise than to run. With the same options, all of it can
# share precompiled headers, of which the JSON library is the largest.
if(SHMTENSOR_SANITIZE)
  set(seldom_run_options -O0 -fPIC
    $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess> "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")  # for ccache
  file(CONFIGURE OUTPUT headers.cpp CONTENT "")
  add_library(shmt_headers OBJECT ${PROJECT_BINARY_DIR}/headers.cpp)
  target_compile_options(shmt_headers PRIVATE ${seldom_run_options})
  target_precompile_headers(shmt_headers PRIVATE <nlohmann/json.hpp> <atomic> <chrono> <condition_variable> <deque>
    <fstream> <future> <mutex> <optional> <ranges> <set> <span> <sstream> <thread> <variant>)
endif()
