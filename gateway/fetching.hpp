// Gets other nodes' objects for this node's clients.
#pragma once

#include "gateway/outgoing.hpp"

namespace shmt::gateway {

// Returns when the client has gone, or a request of its has failed.
void serve_client(Gateway& gateway, OutgoingLinks& links, int socket) noexcept;

}  // namespace shmt::gateway
