shmt_add_suite(store
  SOURCES test_admission.cpp test_cgroup.cpp test_dependents.cpp test_eviction.cpp test_format.cpp test_lifetime.cpp
          test_recovery.cpp test_space.cpp
  LIBRARIES shmt_store)
