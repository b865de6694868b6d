add_library(shmt_workers STATIC watch_set.cpp worker_pool.cpp worker_process.cpp)
target_link_libraries(shmt_workers PUBLIC shmt_wire)

add_executable(shmtensor-worker cache_file.cpp main.cpp object_output.cpp)
target_link_libraries(shmtensor-worker PRIVATE shmt_client shmt_features shmt_torch_file shmt_workers)

shmt_optimise(shmt_workers shmtensor-worker LIGHTLY)
