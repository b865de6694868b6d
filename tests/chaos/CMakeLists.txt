add_executable(chaos actor.cpp errands.cpp mail.cpp main.cpp)
target_link_libraries(chaos PRIVATE shmtensor)
target_compile_options(chaos PRIVATE -O2)  # it checks gigabytes
add_dependencies(chaos shmtensord shmtensor-worker)
add_test(NAME chaos COMMAND chaos 1 400 40)
set_tests_properties(chaos PROPERTIES TIMEOUT 600)
