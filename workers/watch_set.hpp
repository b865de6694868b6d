// Descriptors and a timer behind one descriptor, so that any event loop, or none, can drive their owner.
#pragma once

#include <cstdint>
#include <optional>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

class WatchSet {
 public:
  WatchSet();

  // Readable while a watched descriptor is, or the timer is due.
  int fd() const { return epoll_.get(); }

  // `tag` is not null. A descriptor must be removed before it is closed.
  void add(int fd, void* tag);
  void remove(int fd);
  // Does nothing if the timer is running already.
  void start_timer(uint64_t delay_ns);

  // The tag of a readable descriptor, null for the timer, or nothing. Never blocks.
  std::optional<void*> next_ready();

 private:
  UniqueFd epoll_;
  UniqueFd timer_;
  bool timer_running_ = false;
};

}  // namespace shmt
