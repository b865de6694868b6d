#pragma once

#include <sys/types.h>

#include <optional>

#include "daemon/loop/event_loop.hpp"
#include "libshm/base/unique_fd.hpp"

namespace shmt {

// Calls back when another process has ended. Where the kernel has no pidfd, as gVisor's, it looks in /proc.
class ExitWatch {
 public:
  ExitWatch(EventLoop& loop, pid_t process, EventSource::Callback ended);

 private:
  void look();

  EventSource::Callback ended_;
  UniqueFd process_;  // of either kind it stays with that process, even if the id is used again
  std::optional<ReadWatch> watch_;
  Timer next_look_;
};

}  // namespace shmt
