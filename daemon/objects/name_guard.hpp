// Gives segments their names back. Python's SharedMemory, for one, unlinks what it has read when it exits.
#pragma once

#include <optional>

#include "daemon/loop/event_loop.hpp"
#include "daemon/store/store.hpp"

namespace shmt {

class NameGuard {
 public:
  NameGuard(EventLoop& loop, const Instance& instance, const Store& store);

  // Only from the first named object on, because every unlink in /dev/shm then wakes the daemon.
  void watch_named_objects();
  // Puts back the instance's own names now. Throws Unavailable if any has gone for good.
  void check_instance();

 private:
  void read();
  void catch_up();
  void restore_instance();

  const Instance& instance_;
  const Store& store_;
  Timer retry_, instance_timer_;
  UniqueFd inotify_;
  std::optional<ReadWatch> watch_;
  int folder_watch_ = -1;
  std::string lost_;  // why no client can connect any more
};

}  // namespace shmt
