// The links that this gateway makes to others. Any thread may use them.
#pragma once

#include <list>
#include <mutex>

#include "gateway/gateway.hpp"

namespace shmt::gateway {

class OutgoingLinks {
 public:
  explicit OutgoingLinks(const Gateway& gateway) : gateway_(gateway) {}

  // Gives `link` an idle one or a new one, and calls `ask`, which must be safe to repeat.
  void ask(const std::string& node, std::unique_ptr<Link>& link, const Meanwhile& meanwhile,
           const std::function<void()>& ask);
  // For a link that carries no transfer now, or none.
  void keep(const std::string& node, std::unique_ptr<Link> link);

 private:
  // Null if there is none to that node.
  std::unique_ptr<Link> take_idle(const std::string& node);
  std::unique_ptr<Link> connect(const std::string& node, const Meanwhile& meanwhile);

  const Gateway& gateway_;
  std::mutex mutex_;
  std::list<std::pair<std::string, std::unique_ptr<Link>>> idle_;  // the latest first
};

}  // namespace shmt::gateway
