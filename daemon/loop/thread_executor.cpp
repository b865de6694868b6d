#include "daemon/loop/thread_executor.hpp"

#include <sys/eventfd.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

struct ThreadExecutor::Shared {
  struct Task {
    Work work;
    Done done;
    std::exception_ptr failure;
  };

  UniqueFd signal{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::condition_variable posted, drained;
  std::deque<Task> waiting, finished;
  size_t threads = 0;
  size_t running = 0;
  bool stopping = false;
};

ThreadExecutor::ThreadExecutor(EventLoop& loop, size_t max_threads)
    : shared_(std::make_shared<Shared>()),
      max_threads_(max_threads),
      watch_(loop, shared_->signal.get(), [this] { deliver(); }) {}

ThreadExecutor::~ThreadExecutor() {
  const std::lock_guard lock(shared_->mutex);
  shared_->stopping = true;
  shared_->posted.notify_all();
}

void ThreadExecutor::post(Work work, Done done) {
  std::unique_lock lock(shared_->mutex);
  shared_->waiting.push_back({std::move(work), std::move(done), nullptr});
  if (shared_->running + shared_->waiting.size() > shared_->threads && shared_->threads < max_threads_) {
    try {
      std::thread(serve, shared_).detach();
      ++shared_->threads;
    } catch (const std::system_error&) {
      if (shared_->threads == 0) throw;  // otherwise the threads that there are get to it
    }
  }
  lock.unlock();
  shared_->posted.notify_one();
}

void ThreadExecutor::drain(uint64_t timeout_ns) {
  std::unique_lock lock(shared_->mutex);
  shared_->drained.wait_for(lock, std::chrono::nanoseconds(timeout_ns),
                            [&] { return shared_->waiting.empty() && shared_->running == 0; });
}

void ThreadExecutor::serve(const std::shared_ptr<Shared>& shared) {
  std::unique_lock lock(shared->mutex);
  while (true) {
    shared->posted.wait(lock, [&] { return shared->stopping || !shared->waiting.empty(); });
    if (shared->stopping) return;
    Shared::Task task = std::move(shared->waiting.front());
    shared->waiting.pop_front();
    ++shared->running;
    lock.unlock();
    try {
      task.work();
    } catch (...) {
      task.failure = std::current_exception();
    }
    task.work = nullptr;  // here, because releasing what it holds may block too
    lock.lock();
    --shared->running;
    shared->drained.notify_all();
    if (task.done) {
      shared->finished.push_back(std::move(task));
      lock.unlock();
      eventfd_write(shared->signal.get(), 1);
      lock.lock();
    }
  }
}

void ThreadExecutor::deliver() {
  eventfd_t count = 0;
  eventfd_read(shared_->signal.get(), &count);
  std::unique_lock lock(shared_->mutex);
  const auto finished = std::exchange(shared_->finished, {});
  lock.unlock();
  for (const Shared::Task& task : finished) task.done(task.failure);
}

}  // namespace shmt
