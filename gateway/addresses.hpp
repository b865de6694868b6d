// The gateway's own sockets: TCP to its peers, and a Unix socket for its node's clients.
#pragma once

#include <sys/socket.h>

#include <functional>
#include <string>

#include "libshm/base/unique_fd.hpp"

namespace shmt::gateway {

struct Listener {
  UniqueFd socket;
  std::string interface;  // that has its address
};

// A node is HOST:PORT, with an IPv6 address in brackets.
Listener listen_for_peers(const std::string& node);
// `meanwhile` is called at each glance, and may throw.
UniqueFd connect_to_peer(const std::string& node, const std::function<void()>& meanwhile);
// Open to whoever may use the daemon.
UniqueFd listen_for_clients(const std::string& daemon_socket);

// None if nobody waits any more. It does not block.
UniqueFd accept_from(int listener);
std::string peer_name(int socket);

}  // namespace shmt::gateway
