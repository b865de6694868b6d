// Takes that wait for their key. The first in line is answered in the same step as the seal.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "daemon/sockets/connections.hpp"
#include "daemon/store/store.hpp"

namespace shmt {

class Takers {
 public:
  Takers(EventLoop& loop, Connections& connections, Store& store);
  Takers(const Takers&) = delete;
  Takers& operator=(const Takers&) = delete;
  ~Takers();

  void request(uint64_t connection, TakeRequest request, const Sender& sender);
  void cancel(uint64_t connection);
  void abort(const std::string& key);

 private:
  using Lines = std::multimap<std::string, uint64_t, std::less<>>;  // keys and connections, by arrival
  struct Taker {
    Sender sender;
    Lines::iterator place;
    uint64_t deadline_ns;
  };

  void changed(uint64_t id);
  void offer(uint64_t id, uint64_t connection, const Sender& sender);
  void time_out();

  Connections& connections_;
  Store& store_;
  Lines lines_;
  std::unordered_map<uint64_t, Taker> takers_;         // by connection
  std::set<std::pair<uint64_t, uint64_t>> deadlines_;  // times and connections
  Timer timer_;
};

}  // namespace shmt
