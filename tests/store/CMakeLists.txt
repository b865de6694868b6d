shmt_add_suite(store
  SOURCES test_cgroup.cpp test_format.cpp test_lifetime.cpp test_recovery.cpp test_space.cpp
  LIBRARIES shmt_store)
