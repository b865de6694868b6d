// Connections from other nodes. Until one has proved the secret, by its TLS handshake, it gets no thread.
#pragma once

#include <poll.h>

#include <list>

#include "gateway/gateway.hpp"

namespace shmt::gateway {

// For any number of callers at once. It never blocks.
class Doorway {
 public:
  using Admit = std::function<void(std::unique_ptr<Link>)>;

  Doorway(Gateway& gateway, Admit admit) : gateway_(gateway), admit_(std::move(admit)) {}

  void add(UniqueFd socket);
  // Adds what to wait for, and gives how long at most, as poll() takes it.
  int watch(std::vector<pollfd>& watched) const;
  void attend();

 private:
  struct Caller {
    std::unique_ptr<Link> link;
    std::string name;
    uint64_t deadline_ns;
  };

  void refuse(const std::string& name, const std::string& reason);

  Gateway& gateway_;
  Admit admit_;
  std::list<Caller> callers_;  // the oldest first
};

}  // namespace shmt::gateway
