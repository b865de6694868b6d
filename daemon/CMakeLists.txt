add_subdirectory(loop)
add_subdirectory(store)
add_subdirectory(disk)
add_subdirectory(server)
