// Gives this node's objects to another node.
#pragma once

#include "gateway/gateway.hpp"
#include "gateway/link.hpp"

namespace shmt::gateway {

// Returns when the peer has gone, has failed, or has asked for nothing in a minute.
void serve_peer(Gateway& gateway, Link& link) noexcept;

}  // namespace shmt::gateway
