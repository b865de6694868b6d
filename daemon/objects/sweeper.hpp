// Decides when the store is attended to. Releases are silent, and a dead client's lock can outlast its
// socket, so the daemon has to look. It looks soon after a hint and then at doubling intervals, up to one
// that depends on what is at stake.
#pragma once

#include "daemon/loop/event_loop.hpp"
#include "daemon/sockets/connections.hpp"
#include "daemon/store/store.hpp"

namespace shmt {

class Sweeper {
 public:
  Sweeper(EventLoop& loop, Store& store, const Connections& connections);

  // After any request, which may have left a draft or set a time to live.
  void note_request();
  void note_hangup();
  // Submits it to the store's admission, and sees to it that it is tried again.
  void admit(Admission::Request request);

 private:
  void attend();
  void warn_of_idle_objects();
  void schedule(uint64_t interval_ns);

  Store& store_;
  const Connections& connections_;
  uint64_t interval_ns_;
  uint64_t next_retry_ns_ = 0;
  uint64_t next_warning_ns_ = 0;
  Timer timer_;
};

}  // namespace shmt
