// Which task the workers do next. Clients take turns, and prefetches go last. One short job of each kind may
// run beside the workers' number, so that it never waits for a long one.
#pragma once

#include <functional>
#include <map>

#include "daemon/features/task.hpp"
#include "workers/worker_pool.hpp"

namespace shmt {

class JobQueue {
 public:
  using Finished = std::function<void(Task&, const JobOutcome&)>;

  JobQueue(WorkerPool& workers, BufferRules buffers, uint64_t backlog_limit, Finished finished)
      : workers_(workers),
        buffers_(std::move(buffers)),
        backlog_limit_(backlog_limit),
        finished_(std::move(finished)) {}

  // A queued task has a place in line for each of its requesters.
  void add(Task& task, const Requester& requester);
  void remove(const Task& task, const Requester& requester);

  // The task that can start now, or null. `backlog` is the bytes of the results that are not objects yet: at
  // its limit only short jobs start, and at twice that none.
  Task* next(uint64_t backlog);
  // `queued` others wait.
  void start(Task& task, size_t queued);
  // After jobs have started or ended, starts a worker if the next quick job would otherwise wait for one.
  void replace_idle_worker();

 private:
  // Goes round the clients, and takes each one's tasks in order of arrival.
  class Turns {
   public:
    void add(const Requester& requester, Task& task) { tasks_[{requester.table, requester.arrival}] = &task; }
    void remove(const Requester& requester) { tasks_.erase({requester.table, requester.arrival}); }
    size_t size() const { return tasks_.size(); }
    // Null if there is none.
    Task* next();

   private:
    std::map<std::pair<uint64_t, uint64_t>, Task*> tasks_;
    uint64_t last_client_ = 0;
  };
  struct ShortJobs {
    Turns waited_for;
    unsigned running = 0;
  };

  bool wants_idle_worker();

  WorkerPool& workers_;
  BufferRules buffers_;
  uint64_t backlog_limit_;
  Finished finished_;
  Turns waited_for_, prefetched_;
  std::map<const FeatureKind*, ShortJobs> short_;
  bool may_lack_idle_worker_ = false;
};

}  // namespace shmt
