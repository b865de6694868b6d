// Where an instance's socket and segments are found.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace shmt {

// `given`, else SHMTENSOR_SOCKET, as an absolute path; or nothing.
std::optional<std::string> configured_socket_path(std::string_view given);
// Where a daemon listens by default: under XDG_RUNTIME_DIR, or without that at kServiceSocket.
std::string default_socket_path();
inline constexpr const char* kServiceSocket = "/run/shmtensor/default.sock";

// A daemon has an OFD lock on it from its start to its end.
inline std::string claim_path(const std::string& socket) { return socket + ".lock"; }

// A symbolic link beside the socket that leads to the registry, for tools that work without the daemon.
std::string registry_link_path(const std::string& socket);

inline std::string gateway_socket_path(const std::string& socket) { return socket + ".gateway"; }

inline constexpr const char* kSegmentPrefix = "shmtensor.";

// What the names of all instances ever served on this socket start with.
std::string socket_prefix(const std::string& socket);

struct SegmentNames {
  std::string prefix;  // the socket's prefix and the instance id

  static SegmentNames of(const std::string& socket, uint64_t instance);
  // The names that go with this one, if it is a registry's.
  static std::optional<SegmentNames> of_registry(std::string_view name);

  std::string registry() const { return prefix + ".registry"; }
  std::string pool() const { return prefix + ".pool"; }
  std::string uses() const { return prefix + ".uses"; }
  std::string counts() const { return prefix + ".counts"; }
  // It is empty. Each process whose objects stay while it lives has a lock on one byte.
  std::string writers() const { return prefix + ".writers"; }
  std::string losses() const { return prefix + ".losses"; }
  // Those six, which an instance has from start to end.
  std::array<std::string, 6> permanent() const {
    return {registry(), pool(), uses(), counts(), writers(), losses()};
  }
  // A second link to one of those, from which the daemon restores its name.
  std::string spare_link(const std::string& name) const;
  std::string lease_tables() const { return prefix + ".leases."; }
  std::string lease_table(uint64_t number) const { return lease_tables() + std::to_string(number); }
  // An empty segment that is locked for exactly as long as a device pool exists.
  std::string device_locks() const { return prefix + ".device."; }
  std::string device_lock(uint64_t epoch) const { return device_locks() + std::to_string(epoch); }
  std::string tensors() const { return prefix + ".tensor."; }
  // The name that is given out, and the second link, which survives a foreign reader's unlink.
  std::string tensor(uint64_t id, size_t index) const;
  std::string kept_tensor(uint64_t id, size_t index) const { return kept(tensor(id, index)); }
  static std::string kept(const std::string& name) { return name + ".keep"; }
};

// The decimal number that follows `prefix` in `name`.
std::optional<uint64_t> number_after(std::string_view name, std::string_view prefix);

}  // namespace shmt
