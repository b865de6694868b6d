# Several targets, so that each program links only the libraries that it uses.
add_library(shmt_digest STATIC atomic_file.cpp digest.cpp)
target_link_libraries(shmt_digest PUBLIC shmt_base PRIVATE PkgConfig::Crypto)

add_library(shmt_torch_file STATIC pickle_reader.cpp torch_file.cpp zip.cpp zip_reader.cpp)
target_link_libraries(shmt_torch_file PUBLIC shmt_format PRIVATE PkgConfig::Deflate)

add_library(shmt_safetensors STATIC safetensors.cpp)
target_link_libraries(shmt_safetensors PUBLIC shmt_format)

add_library(shmt_tensor_files STATIC npy.cpp png.cpp)
target_link_libraries(shmt_tensor_files PUBLIC shmt_safetensors PRIVATE PkgConfig::Png)

shmt_optimise(shmt_safetensors shmt_torch_file shmt_tensor_files LIGHTLY)
