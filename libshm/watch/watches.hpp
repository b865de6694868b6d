// The things that a Watcher can wait for.
#pragma once

#include "libshm/client/stream.hpp"
#include "libshm/queue/queue.hpp"
#include "libshm/watch/watcher.hpp"

namespace shmt {

std::unique_ptr<Watch> watch_key(std::shared_ptr<Session> session, std::string_view key,
                                 Client::Accept accept);
std::unique_ptr<Watch> watch_rows(const Follower& follower);
std::unique_ptr<Watch> watch_messages(std::shared_ptr<Queue> queue);
std::unique_ptr<Watch> watch_room(std::shared_ptr<Queue> queue);

}  // namespace shmt
