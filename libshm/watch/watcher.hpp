// Waits for many things at once, for event loops. A thread sleeps on up to 127 futexes, and all the keys of
// an instance share 1,024, so the threads are few however many wait. A thread with nothing to watch ends.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include <shmtensor/shmtensor.h>
#include "libshm/base/unique_fd.hpp"

namespace shmt {

// One thing to wait for.
class Watch {
 public:
  virtual ~Watch() = default;

  // The futex that changes when it may have come.
  virtual const std::atomic<uint32_t>& word() const = 0;
  // Asks to be woken, and gives the value to sleep on.
  virtual uint32_t arm() { return word(); }
  // What to report, once it is worth trying again.
  virtual std::optional<shmt_status> outcome() = 0;
  // Whether every wait on this word is over for a reason that wakes nobody, such as the daemon's end.
  virtual bool has_lapsed() = 0;
  // How many of the watches on this word can succeed.
  virtual uint64_t winners() const { return UINT64_MAX; }
};

// Thread-safe. It does nothing in the child of a fork.
class Watcher {
 public:
  Watcher();
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  // Readable while there are events.
  int fd() const;
  // Each gives one event, unless it is cancelled first. Returns its number.
  uint64_t add(std::unique_ptr<Watch> watch);
  void cancel(uint64_t number);
  std::optional<shmt_event> next_event();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
  uint64_t fork_depth_;
};

}  // namespace shmt
