add_library(shmt_tool STATIC common/tool.cpp)
target_link_libraries(shmt_tool PUBLIC shmt_format PRIVATE CLI11::CLI11)

add_executable(shm-ls ls/columns.cpp ls/inventory.cpp ls/main.cpp ls/summary.cpp ls/table.cpp)
target_link_libraries(shm-ls PRIVATE shmt_tool shmt_client fmt::fmt nlohmann_json::nlohmann_json)

add_library(shmt_files STATIC files/npy.cpp files/picture.cpp files/png.cpp files/safetensors.cpp
  files/tensor_file.cpp)
target_link_libraries(shmt_files PUBLIC shmt_format nlohmann_json::nlohmann_json PRIVATE PkgConfig::Zlib)

foreach(tool get put rm)
  add_executable(shm-${tool} ${tool}.cpp)
  target_link_libraries(shm-${tool} PRIVATE shmt_tool shmt_files shmtensor)
endforeach()

add_subdirectory(precompute)
