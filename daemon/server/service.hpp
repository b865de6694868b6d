// Hands each request to what answers it.
#pragma once

#include "daemon/devices/device_pools.hpp"
#include "daemon/features/features.hpp"
#include "daemon/objects/name_guard.hpp"
#include "daemon/objects/takers.hpp"

namespace shmt {

class Service {
 public:
  Service(EventLoop& loop, const Executors& executors, Store& store, const Instance& instance,
          DevicePools& device_pools, const WorkerLimits& limits);

  Connections& connections() { return connections_; }
  Features& features() { return features_; }

 private:
  struct Creation {
    uint64_t connection;
    Sender sender;
    CreateRequest request;
  };

  void dispatch(const Request& request);
  // If it is for a device pool that is starting, as after a restart: until none is.
  template <typename Body>
  bool put_off(const Request& request);
  void attach(const Request& request);
  void create(const Request& request, const Sender& sender);
  void try_create(const std::shared_ptr<const Creation>& creation, Turn turn);
  void seal(uint64_t connection, const SealRequest& request, const Sender& sender);
  void fail_key(const FailRequest& request, const Sender& sender);
  void sweep(uint64_t connection, const SweepRequest& request);
  void closed(uint64_t connection);

  Store& store_;
  const Instance& instance_;
  DevicePools& device_pools_;
  Connections connections_;
  Sweeper sweeper_;
  Features features_;
  Takers takers_;
  NameGuard name_guard_;
};

}  // namespace shmt
