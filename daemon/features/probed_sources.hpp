// The bytes that probes have hashed in the last seconds, so that the requests that follow them need not.
#pragma once

#include <deque>
#include <vector>

#include "daemon/features/task.hpp"
#include "daemon/loop/event_loop.hpp"

namespace shmt {

class ProbedSources {
 public:
  explicit ProbedSources(EventLoop& loop) : timer_(loop, [this] { forget_old(); }) {}

  // Of a probe that has been identified.
  void add(const Task& probe);
  // A copy, for another thread.
  std::vector<ProbedSource> list() const;

 private:
  struct Entry {
    ProbedSource source;
    uint64_t held_bytes;
    uint64_t expiry_ns;
  };

  void forget_old();

  std::deque<Entry> entries_;  // the oldest first
  uint64_t held_bytes_ = 0;
  Timer timer_;
};

}  // namespace shmt
