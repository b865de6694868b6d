#include "daemon/objects/name_guard.hpp"

#include <spdlog/spdlog.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

// Long enough for somebody who deletes all the segments to finish.
constexpr uint64_t kRestoreDelay = 20 * kMillisecond;

}  // namespace

NameGuard::NameGuard(EventLoop& loop, const Instance& instance, const Store& store)
    : instance_(instance),
      store_(store),
      retry_(loop, [this] { catch_up(); }),
      instance_timer_(loop, [this] { restore_instance(); }),
      inotify_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  // Without these watches the instance's names still come back for each client that connects.
  if (inotify_) {
    watch_.emplace(loop, inotify_.get(), [this] { read(); });
    for (const std::string& name : instance.names().permanent())
      inotify_add_watch(inotify_.get(), segment_path(name).c_str(), IN_ATTRIB);
  }
  if (!store.named_segments().reconcile()) return;
  watch_named_objects();
  store.named_segments().reconcile();  // for a name that went before the watch began
}

void NameGuard::watch_named_objects() {
  if (folder_watch_ < 0)
    folder_watch_ = inotify_add_watch(inotify_.get(), segment_path("").c_str(), IN_DELETE);
  if (folder_watch_ < 0)
    fail(SHMT_UNAVAILABLE,
         "cannot watch /dev/shm for named objects (raise the fs.inotify limits, and restart)");
}

void NameGuard::check_instance() {
  restore_instance();
  if (!lost_.empty()) throw Error(SHMT_UNAVAILABLE, lost_);
}

void NameGuard::restore_instance() {
  if (!lost_.empty() || instance_.has_all_names()) return;
  // The lease tables cannot be put back, and a later daemon must not adopt the objects without them.
  if (store_.any_table_unlinked()) {
    for (const std::string& name : instance_.names().permanent())
      remove_segment(instance_.names().spare_link(name));
  }
  const std::vector<std::string> lost = instance_.restore_names();
  if (lost.empty())
    return spdlog::warn("another program unlinked one of the daemon's segments; its name is back");
  lost_ = text(
      "the daemon is down: another program has deleted segment {} (stop it, run it with --purge, and start "
      "it)",
      quote(lost.front()));
  spdlog::error("{}", lost_);
}

void NameGuard::catch_up() {
  try {
    store_.named_segments().reconcile();
    restore_instance();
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
    if ((event.mask & IN_ATTRIB) != 0) instance_timer_.fire_by(now_ns() + kRestoreDelay);
    if (event.len > 0) store_.named_segments().restore(event.name);
    at += static_cast<ssize_t>(sizeof event + event.len);
  }
}

}  // namespace shmt
