shmt_add_suite(client
  SOURCES c99_user.c test_blake3.cpp test_c_api.cpp test_cache.cpp test_fork.cpp test_objects.cpp test_queues.cpp
          test_streams.cpp test_system_calls.cpp test_threads.cpp
  LIBRARIES shmtensor shmt_base Threads::Threads)
set_target_properties(test-client PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
set_source_files_properties(c99_user.c PROPERTIES COMPILE_OPTIONS -pedantic-errors)
add_dependencies(test-client shmtensord)
