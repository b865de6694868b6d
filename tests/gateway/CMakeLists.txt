add_library(gateway-faults MODULE faults.cpp)
