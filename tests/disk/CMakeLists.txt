add_library(disk-faults MODULE faults.cpp)
