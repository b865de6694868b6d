add_library(shmt_workers STATIC result_buffers.cpp watch_set.cpp worker_pool.cpp worker_process.cpp)
target_link_libraries(shmt_workers PUBLIC shmt_wire)

add_library(shmt_confinement STATIC confinement.cpp)
target_link_libraries(shmt_confinement PUBLIC shmt_wire PRIVATE PkgConfig::Seccomp)

add_executable(shmtensor-worker buffer_output.cpp cache_file.cpp main.cpp)
target_link_libraries(shmtensor-worker PRIVATE
  shmt_confinement shmt_features shmt_tensor_files shmt_torch_file shmt_workers PkgConfig::Deflate)

shmt_optimise(shmt_workers shmt_confinement shmtensor-worker LIGHTLY)
