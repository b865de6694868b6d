// Waiting in slices, so that every wait has a deadline and can be interrupted.
#pragma once

#include <cstdint>
#include <thread>

#include "libshm/base/clock.hpp"

namespace shmt {

struct InterruptHandler {
  int (*call)(void*) = nullptr;
  void* context = nullptr;
};
// For this thread.
void set_interrupt_handler(InterruptHandler handler);

// For its scope, this thread's waits also make this call, and are interrupted if it throws an Error.
class WhileWaiting {
 public:
  explicit WhileWaiting(std::function<void()> call);
  WhileWaiting(const WhileWaiting&) = delete;
  WhileWaiting& operator=(const WhileWaiting&) = delete;
  ~WhileWaiting() { set_interrupt_handler(outer_); }

 private:
  static int handle(void* self);

  std::function<void()> call_;
  InterruptHandler outer_;
};

// Throws InvalidArgument for a negative time or NaN.
uint64_t checked_ns(double seconds, const char* what);

// For just before a sleep: most answers come sooner than an idle core can be woken.
bool comes_soon(const auto& has_come) {
  constexpr uint64_t kLongestLookNs = 100'000;
  for (const uint64_t until = now_ns() + kLongestLookNs; !has_come();) {
    if (now_ns() >= until) return false;
    std::this_thread::yield();  // whoever answers may have been woken on this core
  }
  return true;
}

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
