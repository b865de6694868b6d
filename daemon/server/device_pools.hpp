// Starts a holder for each device pool, and tells the store of its pool and of its death.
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

}  // namespace shmt
