add_library(shmt_disk_cache STATIC disk_cache.cpp watched_work.cpp)
target_link_libraries(shmt_disk_cache PUBLIC shmt_disk shmt_loop shmt_store PRIVATE spdlog::spdlog)
shmt_optimise(shmt_disk_cache LIGHTLY)
