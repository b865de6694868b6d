add_library(shmt_recipe STATIC audio_recipe.cpp options.cpp recipe.cpp video_recipe.cpp)
target_link_libraries(shmt_recipe PUBLIC shmt_format fmt::fmt PRIVATE nlohmann_json::nlohmann_json)

add_library(shmt_cache_key STATIC cache_key.cpp)
target_link_libraries(shmt_cache_key PUBLIC shmt_recipe PRIVATE PkgConfig::Crypto)
