add_executable(shm-gateway
  addresses.cpp doorway.cpp fetching.cpp link.cpp main.cpp metrics.cpp outgoing.cpp receipts.cpp secret.cpp
  serving.cpp tls.cpp)
target_link_libraries(shm-gateway PRIVATE
  shmt_client CLI11::CLI11 PkgConfig::Ssl PkgConfig::Systemd spdlog::spdlog Threads::Threads)
if(Ucx_FOUND)
  target_sources(shm-gateway PRIVATE ucx.cpp ucx_carrier.cpp)
  target_compile_definitions(shm-gateway PRIVATE SHMT_HAS_UCX)
  target_link_libraries(shm-gateway PRIVATE PkgConfig::Ucx)
endif()
shmt_optimise(shm-gateway LIGHTLY)
