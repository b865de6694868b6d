add_library(shmt_torchfile STATIC cache_file.cpp torch_file.cpp zip.cpp)
target_link_libraries(shmt_torchfile PUBLIC shmt_format fmt::fmt PRIVATE nlohmann_json::nlohmann_json PkgConfig::Zlib)
