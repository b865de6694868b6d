#include "libshm/process/wait.hpp"

#include <utility>

#include "libshm/base/error.hpp"

namespace shmt {
namespace {

constexpr uint64_t kSlice = 50 * kMillisecond;

thread_local InterruptHandler interrupt_handler;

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
  if (start_ns_ == 0) start_ns_ = checked_ns_ = now;
  if (now - checked_ns_ >= kSlice / 2) {
    checked_ns_ = now;
    // A copy, put back afterwards: the handler may itself use the library.
    const InterruptHandler handler = interrupt_handler;
    const bool interrupted = handler.call != nullptr && handler.call(handler.context) != 0;
    interrupt_handler = handler;
    if (interrupted) fail(SHMT_INTERRUPTED, "the wait was interrupted");
  }
  const uint64_t waited = now - start_ns_;
  return waited >= timeout_ns_ ? 0 : std::min(kSlice, timeout_ns_ - waited);
}

uint64_t SilenceTimer::slice() {
  interruptible_.slice();
  const uint64_t now = now_ns();
  if (last_ns_ != 0) waited_ns_ += std::min(now - last_ns_, kSlice);
  last_ns_ = now;
  return waited_ns_ >= limit_ns_ ? 0 : std::min(kSlice, limit_ns_ - waited_ns_);
}

}  // namespace shmt
