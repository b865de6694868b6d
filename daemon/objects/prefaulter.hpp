// Backs pages of the pool while the daemon is idle, so that a put seldom waits for the kernel to clear them.
#pragma once

#include "daemon/loop/event_loop.hpp"
#include "daemon/store/store.hpp"

namespace shmt {

class Prefaulter {
 public:
  // It keeps `bytes` of unused pages ready.
  Prefaulter(EventLoop& loop, Store& store, uint64_t bytes)
      : store_(store), bytes_(bytes), timer_(loop, [this] { go_on(); }) {
    timer_.fire_by(now_ns());
  }

  // It gives way to the clients' work, which may need the core.
  void note_request() {
    idle_from_ns_ = now_ns() + kQuietTime;
    timer_.fire_by(idle_from_ns_);
  }

 private:
  static constexpr uint64_t kQuietTime = 100 * kMillisecond;

  void go_on() {
    if (now_ns() < idle_from_ns_) return timer_.fire_by(idle_from_ns_);
    if (is_backing_) return;
    is_backing_ = store_.back_ahead(bytes_, [this](const std::exception_ptr& failure) {
      is_backing_ = false;
      if (!failure) go_on();  // else the first put that needs the page says why it cannot be had
    });
  }

  Store& store_;
  uint64_t bytes_;
  uint64_t idle_from_ns_ = 0;
  bool is_backing_ = false;
  Timer timer_;
};

}  // namespace shmt
