#include "libshm/process/fork.hpp"

#include <pthread.h>

#include <atomic>
#include <set>

namespace shmt {
namespace {

struct Process {
  std::mutex observers_mutex;
  std::set<ForkObserver*> observers;
  std::mutex mutex;
  std::set<ProcessFd::Listed*> fds;
  uint64_t depth = 0;
  std::atomic<uint64_t> forks = 0;
};

// Never destroyed: other threads and other libraries' destructors may use a client during exit.
Process& process() {
  static auto* const instance = new Process;
  return *instance;
}

void before_fork() {
  ++process().forks;
  process().observers_mutex.lock();
  for (ForkObserver* observer : process().observers) observer->before_fork();
  process().mutex.lock();
}

void after_fork_in_parent() {
  ++process().forks;
  process().mutex.unlock();
  for (ForkObserver* observer : process().observers) observer->after_fork_in_parent();
  process().observers_mutex.unlock();
}

void after_fork_in_child() {
  ++process().depth;
  for (ProcessFd::Listed* fd : process().fds) {
    if (!std::exchange(fd->kept_by_next_child, false)) fd->reset();
  }
  process().mutex.unlock();
  for (ForkObserver* observer : process().observers) observer->after_fork_in_child();
  process().observers_mutex.unlock();
}

[[maybe_unused]] const int kInstalled =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

std::mutex& process_mutex() { return process().mutex; }

uint64_t fork_depth() { return process().depth; }
uint64_t fork_count() { return process().forks; }

ProcessFd::ProcessFd(const std::function<UniqueFd()>& open) : fd_(new Listed) {
  const std::lock_guard lock(process_mutex());
  process().fds.insert(fd_.get());
  fd_->reset(open().release());
}

void ProcessFd::Unlist::operator()(Listed* fd) const {
  const std::lock_guard lock(process_mutex());
  process().fds.erase(fd);
  delete fd;
}

void ForkObserver::observe_forks() {
  const std::lock_guard lock(process().observers_mutex);
  process().observers.insert(this);
}

void ForkObserver::stop_observing_forks() {
  const std::lock_guard lock(process().observers_mutex);
  process().observers.erase(this);
}

}  // namespace shmt
