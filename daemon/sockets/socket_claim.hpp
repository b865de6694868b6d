// The files beside the socket. Whoever holds the claim is the one daemon of that path.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

class SocketClaim {
 public:
  // Makes the folder if need be. Throws AlreadyExists if another daemon has the path.
  explicit SocketClaim(std::string socket);
  SocketClaim(const SocketClaim&) = delete;
  SocketClaim& operator=(const SocketClaim&) = delete;
  // Removes the lock and its own socket, and the folder if it made it and nothing is left there.
  ~SocketClaim();

  UniqueFd listen(std::optional<gid_t> group);
  void link_registry(const std::string& segment) const;
  void unlink_registry() const;
  // Removes a socket that a dead daemon left. Throws if the path is anything else.
  void remove_stale_socket() const;

 private:
  std::string unready_path() const { return socket_ + "~"; }

  std::string socket_;
  bool made_folder_ = false;
  bool listening_ = false;
  UniqueFd lock_;
};

// The listening socket that systemd passed, if it did, and its path.
struct ActivatedSocket {
  UniqueFd fd;
  std::string path;
};
ActivatedSocket activated_socket();

}  // namespace shmt
