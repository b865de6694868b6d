add_executable(rogue-worker rogue_worker.cpp)
target_link_libraries(rogue-worker PRIVATE shmt_confinement)
