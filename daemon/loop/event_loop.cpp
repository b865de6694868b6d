#include "daemon/loop/event_loop.hpp"

#include <systemd/sd-event.h>

#include <csignal>

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt {
namespace {

void check(int result, const char* what) {
  if (result < 0) throw_system_error(-result, text("cannot {}", what));
}

}  // namespace

EventLoop::EventLoop() : event_(nullptr, sd_event_unref) {
  sd_event* event = nullptr;
  check(sd_event_new(&event), "make an event loop");
  event_.reset(event);
}

void EventLoop::run() {
  check(sd_event_loop(event_.get()), "run the event loop");
  if (failure_) std::rethrow_exception(failure_);
}

void EventLoop::run_ready() {
  while (!failure_ && sd_event_run(event_.get(), 0) > 0) continue;
  if (failure_) std::rethrow_exception(failure_);
}

void EventLoop::stop() { sd_event_exit(event_.get(), 0); }

void EventLoop::serve_watchdog() { check(sd_event_set_watchdog(event_.get(), 1), "answer the watchdog"); }

EventSource::~EventSource() { sd_event_source_disable_unref(source_); }

int EventSource::dispatch(void* self) {
  EventLoop& loop = static_cast<EventSource*>(self)->loop_;
  try {
    Callback(static_cast<EventSource*>(self)->callback_)();
  } catch (...) {
    loop.failure_ = std::current_exception();
    loop.stop();
  }
  return 0;
}

ReadWatch::ReadWatch(EventLoop& loop, int fd, Callback callback) : EventSource(loop, std::move(callback)) {
  const auto ready = [](sd_event_source*, int, uint32_t, void* self) { return dispatch(self); };
  check(sd_event_add_io(event(), &source_, fd, EPOLLIN, ready, this), "watch a descriptor");
}

void ReadWatch::enable(bool enabled) {
  sd_event_source_set_enabled(source_, enabled ? SD_EVENT_ON : SD_EVENT_OFF);
}

SignalWatch::SignalWatch(EventLoop& loop, int signal, Callback callback)
    : EventSource(loop, std::move(callback)) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  const auto arrived = [](sd_event_source*, const signalfd_siginfo*, void* self) { return dispatch(self); };
  check(sd_event_add_signal(event(), &source_, signal, arrived, this), "watch a signal");
}

Timer::Timer(EventLoop& loop, Callback callback) : EventSource(loop, std::move(callback)) {
  const auto due = [](sd_event_source*, uint64_t, void* self) {
    static_cast<Timer*>(self)->due_ns_ = UINT64_MAX;
    return dispatch(self);
  };
  constexpr uint64_t kAccuracyUs = 200;
  check(sd_event_add_time(event(), &source_, CLOCK_MONOTONIC, UINT64_MAX, kAccuracyUs, due, this),
        "add a timer");
}

void Timer::fire_by(uint64_t time_ns) {
  if (time_ns >= due_ns_) return;
  due_ns_ = time_ns;
  sd_event_source_set_time(source_, round_up(time_ns, 1000) / 1000);
  sd_event_source_set_enabled(source_, SD_EVENT_ONESHOT);
}

}  // namespace shmt
