// Which daemon a client uses, and the one that clients start for their user when there is no other.
#pragma once

#include <string>
#include <string_view>

namespace shmt {

// Without a configured socket, this is the on-demand daemon's only if that has been started and no other
// listens.
std::string client_socket_path(std::string_view given);
// The same, but the on-demand daemon's whenever no other listens.
std::string connect_socket_path(std::string_view given);

// It is in /dev/shm, because those who share that can share a daemon, whatever their variables and other
// folders. Each user and each release has its own.
std::string on_demand_socket_path();

// Does nothing if one is starting, running or stopping already. Throws Unavailable if it cannot start.
void start_on_demand_daemon();
// Any user can make a name in /dev/shm. Throws PermissionDenied unless the other end is this user's.
void check_on_demand_peer(int connection);

}  // namespace shmt
