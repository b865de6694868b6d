#include "workers/watch_set.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"

namespace shmt {

WatchSet::WatchSet()
    : epoll_(epoll_create1(EPOLL_CLOEXEC)),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
  if (!epoll_ || !timer_) fail_errno("cannot watch the workers");
  add(timer_.get(), nullptr);
}

void WatchSet::add(int fd, void* tag) {
  epoll_event event{EPOLLIN, {tag}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event) != 0) fail_errno("cannot watch a worker");
}

void WatchSet::remove(int fd) { epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, fd, nullptr); }

void WatchSet::start_timer(uint64_t delay_ns) {
  if (timer_running_) return;
  const itimerspec once{{}, {static_cast<time_t>(delay_ns / kSecond), static_cast<long>(delay_ns % kSecond)}};
  timerfd_settime(timer_.get(), 0, &once, nullptr);
  timer_running_ = true;
}

std::optional<void*> WatchSet::next_ready() {
  epoll_event event{};
  if (epoll_wait(epoll_.get(), &event, 1, 0) != 1) return std::nullopt;
  void* const tag = event.data.ptr;
  uint64_t expirations = 0;
  if (tag == nullptr && read(timer_.get(), &expirations, sizeof expirations) > 0) timer_running_ = false;
  return tag;
}

}  // namespace shmt
