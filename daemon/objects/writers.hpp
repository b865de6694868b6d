// The requests that make objects. Each is a reserve, a publish, or both.
#pragma once

#include "daemon/objects/sweeper.hpp"

namespace shmt {

class Writers {
 public:
  Writers(Connections& connections, Store& store, Sweeper& sweeper)
      : connections_(connections), store_(store), reservations_(store.reservations()), sweeper_(sweeper) {}

  void reserve(uint64_t connection, ReserveRequest request, const Sender& sender);
  void publish(uint64_t connection, const PublishRequest& request, const Sender& sender);
  void put(uint64_t connection, InlinePutRequest request, const Sender& sender);
  void put(uint64_t connection, const GrantPutRequest& request, const Sender& sender);

 private:
  // Waits for room and for its pages, and then calls `ready`, which replies.
  void reserve_then(uint64_t connection, ReserveRequest request, const Sender& sender,
                    std::function<void(uint64_t id)> ready);

  Connections& connections_;
  Store& store_;
  Reservations& reservations_;
  Sweeper& sweeper_;
};

}  // namespace shmt
