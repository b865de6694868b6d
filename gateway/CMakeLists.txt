add_executable(shm-gateway
  addresses.cpp doorway.cpp fetching.cpp link.cpp main.cpp metrics.cpp secret.cpp serving.cpp ucx.cpp)
target_link_libraries(shm-gateway PRIVATE
  shmt_client CLI11::CLI11 PkgConfig::Crypto PkgConfig::Systemd PkgConfig::Ucx spdlog::spdlog Threads::Threads)
shmt_optimise(shm-gateway LIGHTLY)
