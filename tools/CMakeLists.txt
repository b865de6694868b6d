add_library(shmt_tool STATIC common/tool.cpp)
target_link_libraries(shmt_tool PUBLIC shmt_format PRIVATE CLI11::CLI11)

add_executable(shm-ls common/meta_line.cpp ls/columns.cpp ls/inventory.cpp ls/main.cpp ls/summary.cpp ls/table.cpp)
target_link_libraries(shm-ls PRIVATE shmt_tool shmt_client fmt::fmt)

add_executable(shm-get common/file_format.cpp common/meta_line.cpp common/picture.cpp get.cpp)
add_executable(shm-put common/file_format.cpp put.cpp)
add_executable(shm-rm rm.cpp)
target_link_libraries(shm-get PRIVATE shmt_digest shmt_tool shmt_tensor_files shmtensor)
target_link_libraries(shm-put PRIVATE shmt_tool shmt_tensor_files shmt_recipe shmtensor)
target_link_libraries(shm-rm PRIVATE shmt_tool shmtensor)

shmt_optimise(shmt_tool shm-get shm-ls shm-put shm-rm LIGHTLY)

add_subdirectory(precompute)
