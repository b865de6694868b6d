add_library(shmt_server STATIC
  connections.cpp device_holder.cpp device_pools.cpp disk_results.cpp features.cpp job_queue.cpp media_limits.cpp
  name_guard.cpp probed_sources.cpp results.cpp service.cpp socket_claim.cpp sweeper.cpp takers.cpp)
target_link_libraries(shmt_server
  PUBLIC shmt_disk_cache shmt_loop shmt_recipe shmt_store shmt_workers spdlog::spdlog PRIVATE shmt_client)

add_executable(shmtensord exit_watch.cpp main.cpp settings.cpp)
target_link_libraries(shmtensord PRIVATE shmt_server CLI11::CLI11)

shmt_optimise(shmt_server shmtensord LIGHTLY)
