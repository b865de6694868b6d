add_executable(shmtensor-worker main.cpp object_output.cpp)
target_link_libraries(shmtensor-worker PRIVATE shmt_cache_key shmt_client shmt_jobs shmt_media shmt_torchfile)
