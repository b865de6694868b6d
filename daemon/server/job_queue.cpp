#include "daemon/server/job_queue.hpp"

#include "libshm/base/system.hpp"

namespace shmt {

bool JobQueue::submit(Task task) {
  auto found = items_.find(task.job.key);
  const bool fresh = found == items_.end();
  if (fresh) {
    if (task.waiters.empty() && order_.size() >= kMaxPrefetches) {
      fail(SHMT_FULL, "{} computations are queued, which is the limit for a prefetch", order_.size());
    }
    std::string key = task.job.key;
    found = items_.emplace(std::move(key), Item{std::move(task), ++arrivals_}).first;
  } else {
    Item& item = found->second;
    order_.erase(item.place());
    item.task.keep |= task.keep;
    item.task.prefetched |= task.prefetched;
    item.task.waiters.merge(task.waiters);
  }
  if (!found->second.started) order_[found->second.place()] = &found->second;
  dispatch();
  return fresh;
}

void JobQueue::withdraw(const std::string& key, uint64_t waiter) {
  const auto found = items_.find(key);
  if (found == items_.end()) return;
  Item& item = found->second;
  order_.erase(item.place());
  item.task.waiters.erase(waiter);
  if (item.started) return;
  if (item.task.waiters.empty() && !item.task.prefetched) {
    items_.erase(found);
  } else {
    order_[item.place()] = &item;
  }
}

const Task* JobQueue::running(const std::string& key, uint64_t ticket) const {
  const auto found = items_.find(key);
  if (found == items_.end() || !found->second.started || found->second.task.job.ticket != ticket)
    return nullptr;
  return &found->second.task;
}

void JobQueue::dispatch() {
  while (!order_.empty() && workers_.free() > 0) {
    Item& item = *order_.extract(order_.begin()).mapped();
    item.started = true;
    ObjectJob& job = item.task.job;
    job.ticket = random_u64() | 1;
    job.cores = workers_.spare_cores(order_.size());
    const int source = item.task.source->get();
    try {
      workers_.run(job, {&source, 1}, [this, key = job.key](const JobOutcome& outcome) {
        finish(key, outcome);
        dispatch();
      });
    } catch (const Error& error) {
      finish(job.key, error);
    }
  }
}

void JobQueue::finish(const std::string& key, const JobOutcome& outcome) {
  finished_(items_.extract(key).mapped().task, outcome);
}

}  // namespace shmt
