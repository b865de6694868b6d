#pragma once

#include <memory>

#include "daemon/loop/event_loop.hpp"
#include "daemon/loop/executor.hpp"
#include "libshm/base/clock.hpp"

namespace shmt {

// Starts threads as it needs them. With one thread, work runs in the order posted.
class ThreadExecutor : public Executor {
 public:
  ThreadExecutor(EventLoop& loop, size_t max_threads);
  // Does not wait: a thread may be stuck in a file system for good.
  ~ThreadExecutor() override;

  void post(Work work, Done done) override;
  // Waits for all work posted so far, but for no longer than this.
  void drain(uint64_t timeout_ns = kForever);

 private:
  struct Shared;

  static void serve(const std::shared_ptr<Shared>& shared);
  void deliver();

  std::shared_ptr<Shared> shared_;
  size_t max_threads_;
  ReadWatch watch_;
};

}  // namespace shmt
