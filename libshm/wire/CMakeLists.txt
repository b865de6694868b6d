add_library(shmt_wire STATIC frame.cpp)
target_link_libraries(shmt_wire PUBLIC shmt_format)
