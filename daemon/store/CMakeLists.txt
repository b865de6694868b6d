add_library(shmt_store STATIC
  cuda_placement.cpp extents.cpp host_memory.cpp instance.cpp lease_tables.cpp ledger.cpp lifetime.cpp lru.cpp
  memory_check.cpp meta.cpp named_placement.cpp placements.cpp recovery.cpp registry.cpp space.cpp store.cpp)
target_link_libraries(shmt_store PUBLIC shmt_wire PRIVATE nlohmann_json::nlohmann_json)
