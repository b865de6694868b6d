add_library(shmt_store STATIC
  admission.cpp cuda_placement.cpp eviction_order.cpp eviction_plan.cpp extents.cpp grants.cpp host_memory.cpp instance.cpp
  lease_check.cpp lease_tables.cpp ledger.cpp lifetime.cpp lru.cpp memory_check.cpp named_placement.cpp
  placements.cpp pool_placement.cpp recovery.cpp registry.cpp shm_reserve.cpp space.cpp store.cpp)
target_link_libraries(shmt_store PUBLIC shmt_wire)
