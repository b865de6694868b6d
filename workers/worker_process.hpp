// A child process that dies with this one, and a socket to it.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "libshm/base/unique_fd.hpp"

namespace shmt {

// The path of a program that is installed beside the running one.
std::string sibling_program(const std::string& name);

// For the child's main: ties its life to its parent's.
void die_with_parent();

struct ProcessEnd {
  int status;  // as waitpid gives it

  // Whether the process brought it about itself, once it was running.
  bool is_crash() const;
  std::string description() const;
};

class WorkerProcess {
 public:
  // The child finds its end of the socket at kWorkerChannelFd.
  explicit WorkerProcess(const std::vector<std::string>& command);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  int channel() const { return channel_.get(); }
  uint64_t private_bytes() const;
  void kill() const;
  // Once the channel has closed: collects the child, and says how it ended.
  ProcessEnd reap();

 private:
  UniqueFd channel_;
  pid_t pid_ = 0;
};

}  // namespace shmt
