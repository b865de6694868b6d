// Gets other nodes' objects for this node's clients.
#pragma once

#include "gateway/receipts.hpp"

namespace shmt::gateway {

// Returns when the client has gone, or a request of its has failed.
void serve_client(Gateway& gateway, OutgoingLinks& links, Receipts& receipts, int socket) noexcept;

}  // namespace shmt::gateway
