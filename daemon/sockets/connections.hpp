// The listening socket and its peers. Nothing here blocks, and a peer that breaks the rules loses its
// connection.
#pragma once

#include <sys/socket.h>

#include <map>
#include <optional>
#include <unordered_map>

#include "daemon/loop/event_loop.hpp"
#include "daemon/loop/executor.hpp"
#include "libshm/wire/frame.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {

struct Request {
  uint64_t connection;  // never reused
  ucred peer;
  FrameHeader header;
  std::string_view body;               // valid during the call
  std::shared_ptr<const UniqueFd> fd;  // closed off the event loop
};

class Connections {
 public:
  struct Handlers {
    // Must see to it that the request is answered, now or later.
    std::function<void(const Request&)> request;
    std::function<void(uint64_t connection)> closed;
  };

  // `files` closes the descriptors that peers send, which can block on FUSE or NFS.
  Connections(EventLoop& loop, Executor& files, uint64_t instance, Handlers handlers);

  void listen(UniqueFd listener);
  // Serves a connected socket.
  void add(UniqueFd socket);

  bool is_open(uint64_t connection) const { return peers_.contains(connection); }
  bool any_unanswered() const { return unanswered_ > 0; }

  // These do nothing if the peer has gone, and never call a handler.
  void reply(uint64_t connection, const Reply& reply, std::span<const int> fds = {});
  void refuse(uint64_t connection, const Error& error);
  void refuse(uint64_t connection, const std::exception_ptr& failure);
  // Runs a step of a request, and refuses the request with whatever that throws.
  void attempt(uint64_t connection, const std::function<void()>& step);

 private:
  struct Peer {
    UniqueFd socket;
    ucred credentials{};
    FrameReader reader;
    bool unanswered = false;
    std::optional<ReadWatch> watch;
  };

  void accept();
  void read(uint64_t connection);
  void send(uint64_t connection, shmt_status status, const Reply& reply, std::span<const int> fds);
  void close(uint64_t connection);
  void on_timer();

  EventLoop& loop_;
  Executor& files_;
  uint64_t instance_;
  Handlers handlers_;
  UniqueFd listener_;
  std::optional<ReadWatch> listener_watch_;
  std::unordered_map<uint64_t, Peer> peers_;
  std::unordered_map<pid_t, size_t> per_process_;
  std::map<uint64_t, uint64_t>
      unfinished_;  // connections that are partway through a frame, and their deadlines
  uint64_t last_connection_ = 0;
  size_t unanswered_ = 0;
  Timer timer_;
};

}  // namespace shmt
