// The computations under way, one for each key however many ask. It alone moves a task from stage to stage:
//
//   new -> on disk -> queued -> running -> waiting for room -> copying -> over
//
// A result that is found on the disk skips the workers, and goes back if it cannot be read after all.
#pragma once

#include "daemon/features/disk_results.hpp"
#include "daemon/features/job_queue.hpp"
#include "daemon/features/media_limits.hpp"
#include "daemon/objects/sweeper.hpp"

namespace shmt {

// For work that may block. The first two can be stuck in a client's file system for any time.
struct Executors {
  Executor& hashing;
  Executor& closing;
  Executor& copying;
  DiskCache* disk = nullptr;
};

class Tasks {
 public:
  Tasks(EventLoop& loop, const Executors& executors, Connections& connections, Store& store, Sweeper& sweeper,
        const WorkerLimits& limits);

  void warm_up();
  // Throws Full if one more would hold too many descriptors, with these `others`.
  void check_room(size_t others) const { media_limits_.check_descriptors(others + tasks_.size()); }
  // False if the result is not in memory.
  bool answer_from_cache(uint64_t connection, const Requester& requester, Task& wanted);
  // Answers from the cache, or joins the task of that key, or starts this one.
  void request(uint64_t connection, const Requester& requester, const TaskPointer& wanted);
  void cancel(uint64_t connection);

 private:
  void move(Task& task, Task::Stage stage);
  void enter_stage(Task& task, uint64_t number, const Requester& requester);
  void leave_stage(Task& task, uint64_t number, const Requester& requester);
  void join(Task& task, uint64_t number, const Requester& requester);
  void leave(Task& task, uint64_t number);
  // After any change.
  void dispatch();

  void looked_up(const TaskPointer& task);
  void compute(Task& task);
  void computed(Task& task, const JobOutcome& outcome);
  void ask_for_room(const TaskPointer& task, uint64_t number, const Requester& requester);
  void start_copy(const TaskPointer& task, Turn turn);
  void copied(const TaskPointer& task, const std::exception_ptr& failure);
  void finish(Task& task, const std::exception_ptr& failure);
  void drop(Task& task);

  std::optional<uint64_t> cached(const Task& task);
  void answer(uint64_t connection, const Requester& requester, const std::string& key,
              std::optional<uint64_t> id);
  void release_source(Task& task);

  Executor& copying_;
  Connections& connections_;
  Store& store_;
  Sweeper& sweeper_;
  WorkerPool workers_;
  ReadWatch workers_watch_;
  JobQueue queue_;
  MediaLimits media_limits_;
  DiskResults disk_;
  std::unordered_map<std::string, TaskPointer> tasks_;  // by key
  std::unordered_map<uint64_t, Task*> waits_for_;       // by requester's number
  size_t queued_ = 0;
  uint64_t prefetches_ = 0;
  uint64_t result_bytes_ = 0;
};

}  // namespace shmt
