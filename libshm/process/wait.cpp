#include "libshm/process/wait.hpp"

#include <utility>

#include "libshm/base/error.hpp"

namespace shmt {
namespace {

constexpr uint64_t kSlice = 50 * kMillisecond;

thread_local InterruptHandler interrupt_handler;
thread_local const Wait* current_call = nullptr;

}  // namespace

void set_interrupt_handler(InterruptHandler handler) { interrupt_handler = handler; }

WhileWaiting::WhileWaiting(std::function<void()> call)
    : call_(std::move(call)), outer_(std::exchange(interrupt_handler, {handle, this})) {}

int WhileWaiting::handle(void* self) {
  const WhileWaiting& scope = *static_cast<WhileWaiting*>(self);
  try {
    scope.call_();
  } catch (const Error&) {
    return 1;
  }
  return scope.outer_.call != nullptr ? scope.outer_.call(scope.outer_.context) : 0;
}

uint64_t checked_ns(double seconds, const char* what) {
  if (!(seconds >= 0)) fail(SHMT_INVALID_ARGUMENT, "{} is {}, but must be 0 or more seconds", what, seconds);
  return to_ns(seconds);
}

uint64_t Wait::slice() {
  if (timeout_ns_ == 0) return 0;
  const uint64_t now = now_ns();
  if (now - checked_ns_ >= kSlice / 2) {
    checked_ns_ = now;
    // These are put back afterwards, since the handler may itself use the library.
    const InterruptHandler handler = interrupt_handler;
    const Wait* const call = std::exchange(current_call, nullptr);
    const bool interrupted = handler.call != nullptr && handler.call(handler.context) != 0;
    interrupt_handler = handler;
    current_call = call;
    if (interrupted) fail(SHMT_INTERRUPTED, "the wait was interrupted");
  }
  const uint64_t waited = now - start_ns_;
  if (waited >= timeout_ns_) return 0;
  if (const Wait* call = current_call; call != nullptr && call->timeout_ns_ != 0) {
    const uint64_t due = std::max(call->start_ns_ + call->timeout_ns_, start_ns_);
    if (now > due + CallTimeout::kAnswerTime + work_ns_) {
      fail(SHMT_UNAVAILABLE,
           "no answer came within the timeout of {} s (the daemon or a gateway is stopped or busy)",
           to_seconds(call->timeout_ns_));
    }
  }
  return std::min(kSlice, timeout_ns_ - waited);
}

uint64_t Wait::left_ns() const {
  if (timeout_ns_ == 0 || timeout_ns_ == kForever) return timeout_ns_;
  return timeout_ns_ - std::min(timeout_ns_ - 1, now_ns() - start_ns_);
}

CallTimeout::CallTimeout(double seconds)
    : Wait(checked_ns(seconds, "timeout")), outer_(std::exchange(current_call, this)) {}

CallTimeout::~CallTimeout() { current_call = outer_; }

uint64_t SilenceTimer::slice() {
  interruptible_.slice();
  const uint64_t now = now_ns();
  if (last_ns_ != 0) waited_ns_ += std::min(now - last_ns_, kSlice);
  last_ns_ = now;
  return waited_ns_ >= limit_ns_ ? 0 : std::min(kSlice, limit_ns_ - waited_ns_);
}

}  // namespace shmt
