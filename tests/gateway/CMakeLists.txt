add_library(gateway-adapter MODULE adapter.cpp)
add_library(gateway-faults MODULE faults.cpp)
