add_subdirectory(loop)
add_subdirectory(store)
add_subdirectory(server)
