// Answers requests from the store, holds those that wait for memory, and decides when to sweep.
#pragma once

#include <list>

#include "daemon/server/features.hpp"
#include "daemon/server/name_guard.hpp"

namespace shmt {

class Service {
 public:
  // The executors identify and close clients' files, which can block for any time.
  Service(EventLoop& loop, Executor& hashing, Executor& closing, Store& store, const Instance& instance,
          std::string socket, const WorkerLimits& limits);

  Connections& connections() { return connections_; }
  Features& features() { return features_; }

 private:
  struct Creation {
    uint64_t connection;
    Sender sender;
    CreateRequest request;
    uid_t owner;
    uint64_t deadline_ns;
  };

  void dispatch(const Request& request);
  void attach(const Request& request);
  void create(const Request& request, const Sender& sender);
  // What it still lacks, if it has to go on waiting.
  std::optional<Allocation> try_create(Creation& creation);
  void retry_waiting();
  void closed(uint64_t connection);

  void sweep();
  void schedule(uint64_t interval_ns);

  Store& store_;
  const Instance& instance_;
  Connections connections_;
  Features features_;
  NameGuard name_guard_;
  std::list<std::pair<Creation, Allocation>> waiting_;
  uint64_t interval_ns_;
  Timer sweep_timer_;
};

}  // namespace shmt
