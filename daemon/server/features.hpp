// Audio and video requests: from the cache, or else from a worker.
#pragma once

#include <stop_token>

#include "daemon/server/connections.hpp"
#include "daemon/server/job_queue.hpp"
#include "daemon/store/store.hpp"

namespace shmt {

class Features {
 public:
  Features(EventLoop& loop, Executor& files, Connections& connections, Store& store, std::string socket,
           const WorkerLimits& limits);

  void warm_up() { workers_.start_worker(); }

  void request(const Request& request);
  void withdraw(uint64_t connection);

  // For a key under "@": throws unless the request is from the worker that is to compute it. Sets the
  // object's lifetime, and returns its owner.
  uid_t admit(CreateRequest& request);

 private:
  struct Waiter {
    std::string key;
    uint64_t token;
  };

  void identified(uint64_t connection, uint64_t token, Task task);
  void finished(const Task& task, const JobOutcome& outcome);
  void answer(uint64_t connection, const Waiter& waiter, std::optional<uint64_t> id);
  std::optional<uint64_t> cached(const Task& task);
  void publish_counters();

  Executor& files_;
  Connections& connections_;
  Store& store_;
  std::string socket_;
  WorkerPool workers_;
  ReadWatch workers_watch_;
  JobQueue queue_;
  std::unordered_map<uint64_t, Waiter> waiters_;
  std::unordered_map<uint64_t, std::stop_source> unidentified_;  // by connection
};

}  // namespace shmt
