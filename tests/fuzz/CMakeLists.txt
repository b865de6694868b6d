# With -DSHMTENSOR_SANITIZE=fuzzer-no-link,... these are libFuzzer programs. Otherwise they are only compiled, so
# that they keep up with the code.
foreach(target registry requests)
  if(SHMTENSOR_SANITIZE MATCHES fuzzer)
    add_executable(fuzz-${target} fuzz_${target}.cpp)
    target_link_options(fuzz-${target} PRIVATE -fsanitize=fuzzer)
  else()
    add_library(fuzz-${target} OBJECT fuzz_${target}.cpp)
  endif()
  target_link_libraries(fuzz-${target} PRIVATE shmt_server)
endforeach()
