add_library(gateway-adapter MODULE adapter.cpp)
add_library(gateway-faults MODULE faults.cpp)
shmt_add_suite(claims SOURCES test_claims.cpp LIBRARIES shmt_store)
