// What sets the daemon that connect() starts apart: it runs in the background, and stops when nobody needs
// it.
#pragma once

#include "daemon/server/service.hpp"

namespace shmt {

// Only a child returns from the constructor. The parent exits with 0 at ready(), or with 1 if the child ends
// first.
class Detachment {
 public:
  Detachment();
  // Also lets go of the starter's standard error.
  void ready();

 private:
  UniqueFd to_parent_;
};

// Calls back once there has been no client or keeper for `linger_ns`, and all objects are evictable.
class IdleWatch {
 public:
  IdleWatch(EventLoop& loop, const Store& store, Service& service, uint64_t linger_ns,
            EventSource::Callback idle);

 private:
  void look();

  const Store& store_;
  Service& service_;
  uint64_t linger_ns_;
  EventSource::Callback idle_;
  uint64_t needed_until_ns_ = 0;
  Timer timer_;
};

}  // namespace shmt
