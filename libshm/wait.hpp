// Waiting in slices, so that every wait has a deadline and can be interrupted.
#pragma once

#include <cstdint>

#include "libshm/base/clock.hpp"

namespace shmt {

struct InterruptHandler {
  int (*call)(void*) = nullptr;
  void* context = nullptr;
};
// For this thread.
void set_interrupt_handler(InterruptHandler handler);

// Throws InvalidArgument for a negative time or NaN.
uint64_t checked_ns(double seconds, const char* what);

class Wait {
 public:
  explicit Wait(uint64_t timeout_ns) : timeout_ns_(timeout_ns) {}

  // How long to sleep before asking again, or 0 when the time is up. The time runs from the first call.
  // Throws Interrupted.
  uint64_t slice();
  uint64_t timeout_ns() const { return timeout_ns_; }

 private:
  uint64_t timeout_ns_;
  uint64_t start_ns_ = 0;
  uint64_t checked_ns_ = 0;
};

// How long a daemon may stay silent. Only time spent waiting counts, so that a client which was stopped does
// not blame the daemon when it goes on.
class SilenceTimer {
 public:
  explicit SilenceTimer(uint64_t limit_ns) : limit_ns_(limit_ns) {}

  // As Wait::slice.
  uint64_t slice();
  void restart() { waited_ns_ = 0; }
  uint64_t limit_ns() const { return limit_ns_; }

 private:
  Wait interruptible_{kForever};
  uint64_t limit_ns_;
  uint64_t waited_ns_ = 0;
  uint64_t last_ns_ = 0;
};

}  // namespace shmt
