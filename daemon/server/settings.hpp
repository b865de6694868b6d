// shmtensord's command line.
#pragma once

#include <variant>

#include "daemon/devices/device_pools.hpp"
#include "features/disk/folder.hpp"
#include "workers/worker_pool.hpp"

namespace shmt {

struct Settings {
  std::string socket;
  uint64_t capacity = kGiB;
  uint64_t prefault_bytes = 0;
  std::optional<gid_t> group;
  Eviction eviction = Eviction::kLru;
  disk::FolderSettings disk;  // none without a path
  WorkerLimits workers;
  std::vector<DevicePoolSetting> device_pools;
  bool requires_device_pools = false;
  bool ephemeral = false;
  bool purge = false;
  pid_t stop_with = 0;
  std::string log_level = "info";
};

// The settings; or the exit status, if the command line was wrong or asked only for help.
std::variant<Settings, int> parse_settings(int argc, char** argv);

}  // namespace shmt
