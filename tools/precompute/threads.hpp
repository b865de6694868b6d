#pragma once

#include <poll.h>

#include <atomic>
#include <future>

#include "tools/precompute/plan.hpp"

namespace shmt::precompute {

// A worker process for one thread, which waits for each of its jobs.
class OwnWorker {
 public:
  explicit OwnWorker(const WorkerLimits& limits) : pool_(limits) {}

  // Takes what WorkerPool::run() does, but for `done`.
  auto start(const auto&... job) {
    return pool_.run(job..., [this](const JobOutcome& outcome) { outcome_ = outcome; });
  }
  // Throws the job's error.
  JobResult await() {
    for (pollfd watch{pool_.fd(), POLLIN, 0}; pool_.busy() > 0; pool_.attend()) poll(&watch, 1, -1);
    if (const auto* failure = std::get_if<Error>(&outcome_)) throw Error(*failure);
    return std::get<JobResult>(outcome_);
  }

 private:
  WorkerPool pool_;
  JobOutcome outcome_;
};

// Each thread makes a function of its own with `make_handler`, and calls it with one source after another.
// What one throws stops them all, and comes out here.
void share_among_threads(Sources sources, size_t count, const auto& make_handler) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      auto handle = make_handler();
      for (size_t index = next++; index < sources.size(); index = next++) handle(*sources[index]);
    } catch (...) {
      next = sources.size();
      throw;
    }
  };
  std::vector<std::future<void>> threads(std::min(count, sources.size()));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
}

}  // namespace shmt::precompute
