// The processes that keep an on-demand daemon alive without being its clients: a job's main process, whose
// workers come and go.
#pragma once

#include <map>

#include "daemon/sockets/connections.hpp"

namespace shmt {

// Given a descriptor of /proc/PID/stat. Unlike an id, that means one process for ever, and in any namespace.
bool shows_a_live_process(int stat_file);

class Keepers {
 public:
  void add(const Request& request);
  bool any_alive();

 private:
  void forget_ended();

  std::map<std::pair<dev_t, ino_t>, std::shared_ptr<const UniqueFd>> stat_files_;
};

}  // namespace shmt
