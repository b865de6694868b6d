// What the library does around fork.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

// Held across every fork. It guards short steps that a child must not find half done.
std::mutex& process_mutex();

// Differs between a process and each of its ancestors.
uint64_t fork_depth();
// Rises before and after each fork of this process.
uint64_t fork_count();

// A descriptor that children do not keep: a socket, or a lock that says that this process lives.
class ProcessFd {
 public:
  ProcessFd() = default;
  // No fork happens between `open`, which must not block, and the listing of its result.
  explicit ProcessFd(const std::function<UniqueFd()>& open);

  // -1 in a child.
  int get() const { return fd_ ? fd_->get() : -1; }
  // Lets the next child keep it. Only for ForkObserver::before_fork.
  void keep_in_next_child() { fd_->kept_by_next_child = true; }

  struct Listed : UniqueFd {
    bool kept_by_next_child = false;
  };

 private:
  struct Unlist {
    void operator()(Listed* fd) const;
  };
  std::unique_ptr<Listed, Unlist> fd_;
};

class ForkObserver {
 public:
  virtual void before_fork() noexcept = 0;
  virtual void after_fork_in_parent() noexcept = 0;
  virtual void after_fork_in_child() noexcept = 0;

 protected:
  ~ForkObserver() = default;
  // Neither may be called with process_mutex() held.
  void observe_forks();
  void stop_observing_forks();
};

}  // namespace shmt
