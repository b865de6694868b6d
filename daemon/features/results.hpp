// Turns what a worker has written, or the disk has kept, into an object. The worker has read a stranger's
// file, so nothing that it says is believed.
#pragma once

#include "daemon/features/task.hpp"
#include "daemon/objects/sweeper.hpp"

namespace shmt {

class Results {
 public:
  using TaskPointer = std::shared_ptr<Task>;
  struct Handlers {
    // The object is sealed, unless there is a failure.
    std::function<void(Task&, const std::exception_ptr& failure)> finished;
    // The disk did not give the result after all.
    std::function<void(Task&)> unread;
    // That requester's wait for room is over.
    std::function<void(Task&, uint64_t number, const std::exception_ptr& failure)> refused;
  };

  Results(Store& store, Sweeper& sweeper, Executor& copying, Handlers handlers)
      : store_(store), sweeper_(sweeper), copying_(copying), handlers_(std::move(handlers)) {}

  // Puts it in the task. Throws BadMedia unless it describes an object that lies within its buffer.
  static void accept(Task& task, const JobResult& result);
  // Each requester waits for room in its own right, and the first that gets it does so for all.
  void ask_for_room(const TaskPointer& task);
  void ask_for_room(const TaskPointer& task, uint64_t number);

 private:
  void store(const TaskPointer& task, Turn turn);

  Store& store_;
  Sweeper& sweeper_;
  Executor& copying_;
  Handlers handlers_;
};

}  // namespace shmt
