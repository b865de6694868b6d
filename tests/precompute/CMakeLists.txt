add_executable(torch-sample torch_sample.cpp)
target_link_libraries(torch-sample PRIVATE shmt_torch_file)
