// shmtensord's command line.
#pragma once

#include "daemon/devices/device_pools.hpp"
#include "features/disk/folder.hpp"
#include "workers/worker_pool.hpp"

namespace shmt {

struct Settings {
  std::string socket;
  std::optional<uint64_t> capacity;
  std::optional<uint64_t> prefault_bytes;
  std::optional<gid_t> group;
  Eviction eviction = Eviction::kAuto;
  disk::FolderSettings disk;  // none without a path
  WorkerLimits workers;
  std::vector<DevicePoolSetting> device_pools;
  bool requires_device_pools = false;
  bool ephemeral = false;
  bool purge = false;
  pid_t stop_with = 0;
  std::optional<uint64_t> on_demand_linger_ns;
  std::string log_level = "info";
};

// Exits after the help, the version or a usage error.
Settings parse_settings(int argc, char** argv);

}  // namespace shmt
