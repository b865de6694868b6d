// Proving the secret. Until a connection has done so it gets no thread, and hears only a random number.
#pragma once

#include <poll.h>

#include <list>

#include "gateway/gateway.hpp"
#include "gateway/link.hpp"

namespace shmt::gateway {

// The caller's side. Throws PermissionDenied if either does not believe the other.
void prove_to_listener(const Secret& secret, Conversation& listener, const Meanwhile& meanwhile);

// The listener's side, for any number of callers at once. It never blocks.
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
    uint64_t deadline_ns;
    std::optional<Challenge> challenge;
  };

  // Whether it has proved the secret.
  bool advance(Caller& caller);
  void refuse(Caller& caller, const std::string& reason);

  Gateway& gateway_;
  Admit admit_;
  std::list<Caller> callers_;  // the oldest first
};

}  // namespace shmt::gateway
