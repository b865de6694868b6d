cmake_minimum_required(VERSION 3.22)
project(consumer C CXX)

find_package(shmtensor 0.1 REQUIRED)

add_executable(consumer-c consumer.c)
target_link_libraries(consumer-c PRIVATE shmtensor::shmtensor)

add_executable(consumer-cpp consumer.cpp)
target_link_libraries(consumer-cpp PRIVATE shmtensor::shmtensor)
