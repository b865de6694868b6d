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

inline constexpr uint64_t kLongestLookNs = 100'000;

// For just before a sleep: most answers come sooner than an idle core can be woken.
bool comes_soon(const auto& has_come) {
  for (const uint64_t until = now_ns() + kLongestLookNs; !has_come();) {
    if (now_ns() >= until) return false;
    std::this_thread::yield();  // whoever answers may have been woken on this core
  }
  return true;
}

// Lives as long as a wait for a key. Looking before sleeping pays only where keys come quickly, and otherwise
// takes time from their writer, so a thread does it if its last such wait was short.
class KeyWait {
 public:
  KeyWait() = default;
  KeyWait(const KeyWait&) = delete;
  KeyWait& operator=(const KeyWait&) = delete;
  ~KeyWait() { last_was_short_ = now_ns() - start_ns_ < kLongestLookNs; }

  static bool is_worth_a_look() { return last_was_short_; }

 private:
  static inline thread_local bool last_was_short_ = false;
  uint64_t start_ns_ = now_ns();
};

class Wait {
 public:
  // `work_ns` is how long the work that it waits for may take, which is no waiting to a CallTimeout.
  explicit Wait(uint64_t timeout_ns, uint64_t work_ns = 0)
      : timeout_ns_(timeout_ns),
        work_ns_(work_ns),
        start_ns_(timeout_ns != 0 ? now_ns() : 0),
        checked_ns_(start_ns_) {}

  // How long to sleep before asking again, or 0 when the time is up. Throws Interrupted; and Unavailable if
  // it has outlasted the thread's CallTimeout.
  uint64_t slice();
  uint64_t timeout_ns() const { return timeout_ns_; }
  // Never 0 unless the timeout is, since 0 means that a call has none.
  uint64_t left_ns() const;

 private:
  uint64_t timeout_ns_;
  uint64_t work_ns_;
  uint64_t start_ns_;
  uint64_t checked_ns_;
};

// How long to allow for backing or receiving so many bytes.
constexpr uint64_t work_ns_for(uint64_t bytes) { return 10 * bytes; }

// The `timeout` of a call of the API. For its scope it bounds every wait of this thread, unless it is 0: one
// that is still going on at the deadline fails once it has had kAnswerTime.
class CallTimeout : public Wait {
 public:
  // So that a short timeout does not fail a call whose object is there, only because the daemon is busy.
  static constexpr uint64_t kAnswerTime = 500 * kMillisecond;

  // Throws InvalidArgument.
  explicit CallTimeout(double seconds);
  CallTimeout(const CallTimeout&) = delete;
  CallTimeout& operator=(const CallTimeout&) = delete;
  ~CallTimeout();

 private:
  const Wait* outer_;
};

// How long a daemon may stay silent. Only time spent waiting counts, so that a client which was stopped does
// not blame the daemon when it goes on.
class SilenceTimer {
 public:
  explicit SilenceTimer(uint64_t limit_ns) : limit_ns_(limit_ns) {}

  // As Wait::slice.
  uint64_t slice();
  void restart() { *this = SilenceTimer(limit_ns_); }
  uint64_t limit_ns() const { return limit_ns_; }

 private:
  Wait interruptible_{kForever};
  uint64_t limit_ns_;
  uint64_t waited_ns_ = 0;
  uint64_t last_ns_ = 0;
};

}  // namespace shmt
