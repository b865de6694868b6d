// Media requests, up to the point where the key of their result is known.
#pragma once

#include <stop_token>
#include <unordered_map>

#include "daemon/features/tasks.hpp"

namespace shmt {

class Features {
 public:
  Features(EventLoop& loop, const Executors& executors, Connections& connections, Store& store,
           Sweeper& sweeper, const WorkerLimits& limits)
      : hashing_(executors.hashing),
        connections_(connections),
        store_(store),
        tasks_(loop, executors, connections, store, sweeper, limits) {}

  void warm_up() { tasks_.warm_up(); }
  void request(const Request& request, const ComputeRequest& compute);
  void cancel(uint64_t connection);

 private:
  // Answers with the result for a source that has had this digest, or with nothing.
  void look_up(uint64_t connection, const Requester& requester, Task& wanted, const std::string& digest);

  Executor& hashing_;
  Connections& connections_;
  Store& store_;
  std::shared_ptr<KnownFiles> known_files_ =
      std::make_shared<KnownFiles>();  // a stuck thread may outlive this
  Tasks tasks_;
  std::unordered_map<uint64_t, std::stop_source> unidentified_;  // by connection
  uint64_t arrivals_ = 0;
};

}  // namespace shmt
