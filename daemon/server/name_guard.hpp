// Gives `named` objects their names back. Python's SharedMemory, for one, unlinks what it has read when it
// exits.
#pragma once

#include <optional>

#include "daemon/loop/event_loop.hpp"
#include "daemon/store/named_placement.hpp"

namespace shmt {

class NameGuard {
 public:
  NameGuard(EventLoop& loop, const NamedPlacement& segments);

  // Only from the first named object on: a user has few inotify instances, and every unlink in /dev/shm wakes
  // it.
  void start();

 private:
  void read();
  void catch_up();

  EventLoop& loop_;
  const NamedPlacement& segments_;
  Timer retry_;
  UniqueFd inotify_;
  std::optional<ReadWatch> watch_;
};

}  // namespace shmt
