#include "daemon/server/name_guard.hpp"

#include <sys/inotify.h>

#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"

namespace shmt {

NameGuard::NameGuard(EventLoop& loop, const NamedPlacement& segments)
    : loop_(loop), segments_(segments), retry_(loop, [this] { catch_up(); }) {
  if (!segments_.reconcile()) return;
  start();
  segments_.reconcile();  // for a name that went before the watch began
}

void NameGuard::start() {
  if (watch_) return;
  inotify_.reset(inotify_init1(IN_CLOEXEC | IN_NONBLOCK));
  if (!inotify_ || inotify_add_watch(inotify_.get(), segment_path("").c_str(), IN_DELETE) < 0) {
    fail(SHMT_UNAVAILABLE, "cannot watch /dev/shm for named objects (raise the fs.inotify limits)");
  }
  watch_.emplace(loop_, inotify_.get(), [this] { read(); });
}

void NameGuard::catch_up() {
  try {
    segments_.reconcile();
  } catch (const std::exception&) {
    retry_.fire_by(now_ns() + kSecond);  // out of descriptors, most likely
  }
}

void NameGuard::read() {
  alignas(inotify_event) std::array<char, 16 * kKiB> events;
  const ssize_t bytes = ::read(inotify_.get(), events.data(), events.size());
  for (ssize_t at = 0; at < bytes;) {
    const auto& event = *reinterpret_cast<const inotify_event*>(&events[static_cast<size_t>(at)]);
    if ((event.mask & IN_Q_OVERFLOW) != 0) catch_up();
    if (event.len > 0) segments_.restore(event.name);
    at += static_cast<ssize_t>(sizeof event + event.len);
  }
}

}  // namespace shmt
