// Work on a file system that may hang. A thread that is stuck cannot be stopped, so its work is given up: the
// caller goes on without it, and the thread can change nothing when it returns.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "daemon/loop/thread_executor.hpp"

namespace shmt {

class WatchedWork {
 public:
  // The work's side. Both calls throw once it has been given up.
  class Operation {
   public:
    void advance(uint64_t bytes);
    // It is not given up during `step`, which must therefore not wait for the file system.
    void commit(const std::function<void()>& step);

   private:
    friend class WatchedWork;

    std::mutex committing_;
    std::atomic<bool> given_up_ = false;
    std::atomic<uint64_t> bytes_ = 0;
  };
  using Work = std::function<void(Operation&)>;

  // Work is given up when `patience_ns` pass in which it has not advanced by 4 MiB. `subject` is for the
  // error.
  WatchedWork(EventLoop& loop, uint64_t patience_ns, std::string subject);
  WatchedWork(const WatchedWork&) = delete;
  WatchedWork& operator=(const WatchedWork&) = delete;
  // Gives everything up.
  ~WatchedWork();

  // As Executor::post. `done` gets Timeout for work that is given up, which may then still be running.
  void post(Work work, Executor::Done done);
  // Given up, and not returned.
  size_t stuck() const { return stuck_; }

 private:
  struct Watch {
    std::shared_ptr<Operation> operation;
    Executor::Done done;
    uint64_t bytes = 0;
    unsigned idle_ticks = 0;
  };

  void tick();

  ThreadExecutor threads_;
  Timer timer_;
  uint64_t patience_ns_;
  std::string subject_;
  std::list<Watch> watches_;
  size_t stuck_ = 0;
};

}  // namespace shmt
