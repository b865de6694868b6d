// Media requests, up to the point where the key of their result is known.
#pragma once

#include <stop_token>
#include <unordered_map>

#include "daemon/features/probed_sources.hpp"
#include "daemon/features/tasks.hpp"

namespace shmt {

class Features {
 public:
  Features(EventLoop& loop, const Executors& executors, Connections& connections, Store& store,
           Sweeper& sweeper, const WorkerLimits& limits)
      : hashing_(executors.hashing),
        connections_(connections),
        store_(store),
        probed_(loop),
        tasks_(loop, executors, connections, store, sweeper, limits) {}

  void warm_up() { tasks_.warm_up(); }
  void request(const Request& request, const ComputeRequest& compute);
  void cancel(uint64_t connection);

 private:
  Executor& hashing_;
  Connections& connections_;
  Store& store_;
  ProbedSources probed_;
  std::shared_ptr<KnownFiles> known_files_ =
      std::make_shared<KnownFiles>();  // a stuck thread may outlive this
  Tasks tasks_;
  std::unordered_map<uint64_t, std::stop_source> unidentified_;  // by connection
  uint64_t arrivals_ = 0;
};

}  // namespace shmt
