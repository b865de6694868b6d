// Hands each request to what answers it.
#pragma once

#include "daemon/devices/device_pools.hpp"
#include "daemon/features/features.hpp"
#include "daemon/objects/client_results.hpp"
#include "daemon/objects/name_guard.hpp"
#include "daemon/objects/prefaulter.hpp"
#include "daemon/objects/takers.hpp"
#include "daemon/objects/writers.hpp"
#include "daemon/server/keepers.hpp"

namespace shmt {

class Service {
 public:
  Service(EventLoop& loop, const Executors& executors, Store& store, const Instance& instance,
          DevicePools& device_pools, const WorkerLimits& limits, uint64_t prefault_bytes);

  Connections& connections() { return connections_; }
  Features& features() { return features_; }
  Keepers& keepers() { return keepers_; }
  uint64_t last_attach_ns() const { return last_attach_ns_; }

 private:
  void dispatch(const Request& request);
  // If it is for a device pool that is starting, as after a restart, dispatches it again once none is.
  bool put_off(const Request& request, Place place);
  void attach(const Request& request);
  void closed(uint64_t connection);

  Store& store_;
  DevicePools& device_pools_;
  Connections connections_;
  Sweeper sweeper_;
  Prefaulter prefaulter_;
  Writers writers_{connections_, store_, sweeper_};
  Features features_;
  ClientResults client_results_;
  Takers takers_;
  NameGuard name_guard_;
  Keepers keepers_;
  uint64_t last_attach_ns_ = now_ns();
};

}  // namespace shmt
