// Many waits behind one descriptor, for event loops. shmtensor.h says when each gives its event.
#pragma once

#include <shmtensor/client.hpp>

namespace shmtensor {

class Watcher {
 public:
  Watcher() : watcher_(detail::output_of<shmt_watcher*>(shmt_watcher_create), shmt_watcher_release) {}

  int fd() const { return shmt_watcher_fd(watcher_.get()); }
  std::optional<shmt_event> next() const {
    shmt_event event{};
    return shmt_watcher_next(watcher_.get(), &event) != 0 ? std::optional(event) : std::nullopt;
  }
  void cancel(uint64_t watch) const { shmt_watcher_cancel(watcher_.get(), watch); }

  uint64_t watch_key(const Client& client, const std::string& key, bool streams_too = false) const {
    return add(shmt_watch_key, client.handle(), detail::c_text(key), streams_too ? 1 : 0);
  }
  uint64_t watch_rows(const Follower& follower) const { return add(shmt_watch_rows, follower.handle()); }
  uint64_t watch_messages(const Queue& queue) const { return add(shmt_watch_messages, queue.handle()); }
  uint64_t watch_room(const Queue& queue) const { return add(shmt_watch_room, queue.handle()); }

 private:
  template <typename Function, typename... Arguments>
  uint64_t add(Function function, Arguments... arguments) const {
    return detail::output_of<uint64_t>(function, watcher_.get(), arguments...);
  }

  std::shared_ptr<shmt_watcher> watcher_;
};

}  // namespace shmtensor
