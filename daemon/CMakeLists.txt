add_library(shmt_loop STATIC loop/event_loop.cpp loop/thread_executor.cpp)
target_link_libraries(shmt_loop PUBLIC shmt_base PkgConfig::Systemd)

add_library(shmt_store STATIC
  placement/cuda_placement.cpp placement/host_memory.cpp placement/named_placement.cpp placement/placements.cpp
  placement/pool_placement.cpp
  registry/extents.cpp registry/instance.cpp registry/lease_check.cpp registry/lease_tables.cpp
  registry/memory_check.cpp registry/registry.cpp registry/shm_reserve.cpp
  store/admission.cpp store/claims.cpp store/dependents.cpp store/eviction_order.cpp store/eviction_plan.cpp store/key_rules.cpp
  store/ledger.cpp store/lifetime.cpp store/lru.cpp store/recovery.cpp store/reservations.cpp store/returns.cpp
  store/sender.cpp store/space.cpp store/store.cpp)
target_link_libraries(shmt_store PUBLIC shmt_wire)

add_library(shmt_server STATIC
  devices/device_holder.cpp devices/device_pools.cpp
  disk/disk_cache.cpp disk/watched_work.cpp
  features/disk_results.cpp features/features.cpp features/job_queue.cpp features/media_limits.cpp
  features/result_copy.cpp features/tasks.cpp
  objects/client_results.cpp objects/name_guard.cpp objects/sweeper.cpp objects/takers.cpp objects/writers.cpp
  server/keepers.cpp server/service.cpp
  sockets/connections.cpp sockets/socket_claim.cpp)
target_link_libraries(shmt_server
  PUBLIC shmt_disk shmt_loop shmt_recipe shmt_store shmt_workers spdlog::spdlog PRIVATE shmt_client)

add_executable(shmtensord server/exit_watch.cpp server/main.cpp server/on_demand.cpp server/settings.cpp)
target_link_libraries(shmtensord PRIVATE shmt_server CLI11::CLI11)

shmt_optimise(shmtensord LIGHTLY)
