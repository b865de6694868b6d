add_library(shmt_store STATIC
  extents.cpp host_memory.cpp instance.cpp lease_tables.cpp lru.cpp memory_check.cpp meta.cpp named_segments.cpp
  placements.cpp registry.cpp store.cpp store_recovery.cpp store_space.cpp)
target_link_libraries(shmt_store PUBLIC shmt_format PRIVATE nlohmann_json::nlohmann_json)
