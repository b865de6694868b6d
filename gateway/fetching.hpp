// Gets other nodes' objects for this node's clients.
#pragma once

#include <list>
#include <mutex>

#include "gateway/gateway.hpp"
#include "gateway/link.hpp"

namespace shmt::gateway {

// Links that carry no transfer now. Any thread may use it.
class IdleLinks {
 public:
  // Null if there is none to that node.
  std::unique_ptr<Link> take(const std::string& node);
  void keep(const std::string& node, std::unique_ptr<Link> link);

 private:
  std::mutex mutex_;
  std::list<std::pair<std::string, std::unique_ptr<Link>>> links_;  // the latest first
};

// Returns when the client has gone, or a request of its has failed.
void serve_client(Gateway& gateway, IdleLinks& idle_links, int socket) noexcept;

}  // namespace shmt::gateway
