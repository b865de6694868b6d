// Device pools. Each is allocated and held by a child process, because CUDA calls can block and the event
// loop must not. The child only exports: a process that imported a client's memory would pin it after that
// client died.
#pragma once

#include <list>
#include <optional>

#include "daemon/loop/event_loop.hpp"
#include "daemon/store/store.hpp"
#include "workers/worker_process.hpp"

namespace shmt {

struct DevicePoolSetting {
  std::string device;  // an ordinal, or a UUID or the start of one
  uint64_t bytes;
};

class DevicePools {
 public:
  // A pool that cannot be had is logged and left out, so that host objects are still served.
  DevicePools(EventLoop& loop, Store& store, const Instance& instance,
              const std::vector<DevicePoolSetting>& settings);

 private:
  struct Holder {
    explicit Holder(const std::vector<std::string>& command) : process(command) {}

    WorkerProcess process;
    std::optional<ReadWatch> watch;
  };

  std::list<Holder> holders_;
};

// The first argument that makes shmtensord the holder of a pool, and that holder's main.
inline constexpr std::string_view kHoldPoolArgument = "--hold-cuda-pool";
int hold_device_pool(const std::vector<std::string>& arguments);

}  // namespace shmt
