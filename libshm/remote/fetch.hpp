// Objects of other nodes, through this node's gateway. The copy lies in the pool under no key, and goes with
// its last lease.
#pragma once

#include <vector>

#include "libshm/client/object.hpp"
#include "libshm/wire/gateway_messages.hpp"

namespace shmt {

class Fetcher {
 public:
  Fetcher(const std::string& daemon_socket, uint64_t daemon_timeout_ns);

  std::shared_ptr<const Held> fetch(const std::shared_ptr<Session>& session, gateway::Fetch request,
                                    const Wait& wait);
  // In Prometheus's format.
  std::string metrics();

 private:
  ProcessFd connect();
  void keep(ProcessFd connection);

  std::string socket_;
  uint64_t patience_ns_;
  std::vector<ProcessFd> idle_;  // under process_mutex()
};

}  // namespace shmt
