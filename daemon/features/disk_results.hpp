// A task's dealings with the disk: it is looked for there before it is computed, and kept there afterwards.
#pragma once

#include <deque>
#include <unordered_map>

#include "daemon/features/task.hpp"
#include "workers/worker_pool.hpp"

namespace shmt {

class DiskResults {
 public:
  struct Handlers {
    // The task's entry is filled in, and has a description if the result is there.
    std::function<void(const TaskPointer&)> looked_up;
    // Follows each call of looked_up that dispatch() did not make.
    std::function<void()> changed;
  };

  // `disk` is null for a daemon without one.
  DiskResults(DiskCache* disk, WorkerPool& workers, Handlers handlers)
      : disk_(disk), workers_(workers), handlers_(std::move(handlers)) {}

  // Their versions are part of a result's name. Throws if no worker can be started.
  void ask_for_decoders();
  bool may_have(const Task& task) const { return disk_ != nullptr && !task.kind->is_probe; }
  // After a requester has joined a task whose stage is kOnDisk.
  void join(const TaskPointer& task, const Requester& requester);
  // At once. Also for a second look, after a memo has led to a result that could not be read: to replace that
  // takes the source's own hash.
  void look_up(const TaskPointer& task);
  // Starts the lookups that can start. Prefetches go a few at a time, and last.
  void dispatch();
  size_t queued() const { return waited_for_.size() + prefetched_.size(); }
  Reservations::Fill fill_for(const Task& task) const { return disk_->fill_from(task.on_disk); }
  // The task is over, or will be computed.
  void leave(const Task& task);

  // Decides whether the result that the task has accepted is to be written.
  void computed(Task& task, const JobResult& result);
  // Starts that write.
  void keep(const Task& task);

 private:
  DiskCache* disk_;
  WorkerPool& workers_;
  Handlers handlers_;
  std::string decoders_;  // as the latest worker said
  bool is_asking_ = false;
  std::deque<TaskPointer> waited_for_, prefetched_;
  std::unordered_map<const Task*, std::stop_source> started_;
};

}  // namespace shmt
