// One computation for each key, however many ask. Those that somebody waits for go before prefetches.
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "workers/worker_pool.hpp"

namespace shmt {

inline constexpr size_t kMaxPrefetches = 8192;

struct Task {
  ObjectJob job;
  std::shared_ptr<const UniqueFd> source;
  uid_t owner = 0;
  bool keep = false;
  bool prefetched = false;     // it runs even if nobody waits
  std::set<uint64_t> waiters;  // numbers of the caller's choosing
};

class JobQueue {
 public:
  using Finished = std::function<void(const Task&, const JobOutcome&)>;

  JobQueue(WorkerPool& workers, Finished finished) : workers_(workers), finished_(std::move(finished)) {}

  // Joins the task to one with the same key, if there is one, and then returns false. Throws Full.
  bool submit(Task task);
  // A task that has not started is dropped when nobody wants it any more.
  void withdraw(const std::string& key, uint64_t waiter);

  // The running task for `key`, if the ticket is its worker's.
  const Task* running(const std::string& key, uint64_t ticket) const;
  size_t unfinished() const { return items_.size(); }

 private:
  // Sorts waited-for tasks first, then by arrival.
  using Place = std::pair<bool, uint64_t>;
  struct Item {
    Task task;
    uint64_t arrival;
    bool started = false;

    Place place() const { return {task.waiters.empty(), arrival}; }
  };

  void dispatch();
  void finish(const std::string& key, const JobOutcome& outcome);

  WorkerPool& workers_;
  Finished finished_;
  std::unordered_map<std::string, Item> items_;
  std::map<Place, Item*> order_;
  uint64_t arrivals_ = 0;
};

}  // namespace shmt
