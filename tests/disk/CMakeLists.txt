add_library(disk-faults MODULE faults.cpp)
shmt_add_suite(disk SOURCES test_trimmer.cpp LIBRARIES shmt_disk)
