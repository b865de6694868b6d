add_subdirectory(base)
add_subdirectory(format)
add_subdirectory(wire)

# The client's inside, which the daemon and the tools link too.
add_library(shmt_client STATIC
  client/cache.cpp client/client.cpp client/draft.cpp client/foreign_segment.cpp client/media_source.cpp
  client/object.cpp client/put.cpp client/stream.cpp client/transparency.cpp
  cuda/copy.cpp cuda/device_mapping.cpp cuda/driver.cpp cuda/imported_pool.cpp cuda/late_releases.cpp
  cuda/pinned_pool.cpp cuda/session_memory.cpp cuda/use.cpp
  placement/bulk_copy.cpp placement/cuda_access.cpp placement/named_access.cpp placement/pool_access.cpp
  process/fork.cpp process/wait.cpp process/writer_lock.cpp
  queue/blocks.cpp queue/delivery.cpp queue/queue.cpp queue/repair.cpp queue/ring.cpp queue/turn.cpp
  remote/conversation.cpp remote/fetch.cpp remote/receipt.cpp
  session/channel.cpp session/find_daemon.cpp session/held_grants.cpp session/lease_table.cpp
  session/pool_view.cpp session/session.cpp session/verdict.cpp
  watch/watcher.cpp watch/watches.cpp)
target_link_libraries(shmt_client PUBLIC shmt_wire ${CMAKE_DL_LIBS})

add_library(shmtensor SHARED api/c_api.cpp api/c_api_features.cpp api/c_api_queues.cpp api/c_arguments.cpp)
add_library(shmtensor::shmtensor ALIAS shmtensor)
target_link_libraries(shmtensor PRIVATE shmt_client)
target_include_directories(shmtensor PUBLIC
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(shmtensor INTERFACE cxx_std_20)
# nodelete: unloading would pull the code from under the fork handlers and other threads' leases.
target_link_options(shmtensor PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(shmtensor PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
if(NOT SKBUILD)  # a wheel cannot hold symbolic links
  set_target_properties(shmtensor PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()
