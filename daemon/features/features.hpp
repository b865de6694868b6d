// Media requests: from the cache, or else from the disk, or else from a worker. There is one task for each
// key, however many ask.
#pragma once

#include <stop_token>
#include <unordered_map>

#include "daemon/features/disk_results.hpp"
#include "daemon/features/job_queue.hpp"
#include "daemon/features/media_limits.hpp"
#include "daemon/features/probed_sources.hpp"
#include "daemon/features/results.hpp"

namespace shmt {

// For work that may block. The first two can be stuck in a client's file system for any time.
struct Executors {
  Executor& hashing;
  Executor& closing;
  Executor& copying;
  DiskCache* disk = nullptr;
};

class Features {
 public:
  Features(EventLoop& loop, const Executors& executors, Connections& connections, Store& store,
           Sweeper& sweeper, const WorkerLimits& limits);

  void warm_up();
  void request(const Request& request);
  void cancel(uint64_t connection);

 private:
  void identified(uint64_t connection, const Requester& requester, const std::shared_ptr<Task>& wanted);
  void join(const std::shared_ptr<Task>& task, uint64_t number, const Requester& requester);
  void leave(Task& task, uint64_t number);
  void looked_up(const std::shared_ptr<Task>& task);
  void unread(Task& task);
  void compute_instead(Task& task);
  void computed(Task& task, const JobOutcome& outcome);
  void refused(Task& task, uint64_t number, const std::exception_ptr& failure);
  void finished(Task& task, const std::exception_ptr& failure);
  void answer(uint64_t connection, const Requester& requester, const std::string& key,
              std::optional<uint64_t> id);
  std::optional<uint64_t> cached(const Task& task);
  void release_source(Task& task);
  void drop(Task& task);
  // After any change.
  void dispatch();

  Executor& hashing_;
  Connections& connections_;
  Store& store_;
  WorkerPool workers_;
  ReadWatch workers_watch_;
  JobQueue queue_;
  MediaLimits media_limits_;
  ProbedSources probed_;
  Results results_;
  DiskResults disk_;
  std::unordered_map<std::string, std::shared_ptr<Task>> tasks_;  // by key
  std::unordered_map<uint64_t, Task*> waits_for_;                 // by requester's number
  std::unordered_map<uint64_t, std::stop_source> unidentified_;   // by connection
  uint64_t arrivals_ = 0;
  uint64_t result_bytes_ = 0;
};

}  // namespace shmt
