// Requests to the daemon. Each call in flight has a connection to itself, so threads never wait for one
// another, and closing the connection cancels the request.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "libshm/process/fork.hpp"
#include "libshm/wire/frame.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {

// A reply, with all that came with it.
struct ReceivedReply {
  FrameHeader header;
  Reply body;
  bool repeated = false;  // a connection broke, so the request may have arrived twice
  UniqueFd fd;            // a lease table, or a device pool
  ProcessFd table_lock;

  void throw_if_failed() const;
};

class Channel {
 public:
  // Says how long to wait before asking it again, and throws to give up.
  using NextSlice = std::function<uint64_t()>;
  enum class IfAbsent { kFail, kWait };

  // An on-demand daemon is started whenever it is absent, and then waited for.
  explicit Channel(std::string socket, bool is_on_demand = false)
      : socket_(std::move(socket)), is_on_demand_(is_on_demand) {}

  const std::string& socket() const { return socket_; }

  // Sends the frame, with `fd` unless it is -1, again and again if need be until it is answered.
  ReceivedReply exchange(std::string frame, int fd, IfAbsent if_absent, const NextSlice& next_slice,
                         bool spin = true);

 private:
  ProcessFd new_connection(IfAbsent if_absent) const;
  ProcessFd idle_connection();
  void keep(ProcessFd connection);

  std::string socket_;
  bool is_on_demand_;
  std::vector<ProcessFd> idle_;  // under process_mutex()
};

}  // namespace shmt
