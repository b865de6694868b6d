#include "daemon/features/job_queue.hpp"

#include <algorithm>

namespace shmt {

Task* JobQueue::Turns::next() {
  if (tasks_.empty()) return nullptr;
  auto turn = tasks_.upper_bound({last_client_, UINT64_MAX});
  if (turn == tasks_.end()) turn = tasks_.begin();
  last_client_ = turn->first.first;
  return turn->second;
}

void JobQueue::enqueue(Task& task) {
  task.stage = Task::Stage::kQueued;
  ++queued_;
  for (const auto& [number, requester] : task.requesters) add(task, requester);
}

void JobQueue::join(Task& task, const Requester& requester) {
  if (task.stage == Task::Stage::kRunning) workers_.set_wanted(task.job_number, true);
  if (task.stage != Task::Stage::kQueued) return;
  if (task.requesters.size() == 1) ++queued_;
  add(task, requester);
}

void JobQueue::add(Task& task, const Requester& requester) {
  (requester.is_prefetch ? prefetched_ : waited_for_).add(requester, task);
  if (task.is_short() && !requester.is_prefetch) short_[task.kind].waited_for.add(requester, task);
}

void JobQueue::leave(Task& task, const Requester& requester) {
  if (task.stage == Task::Stage::kQueued) dequeue(task, requester);
  if (!task.requesters.empty()) return;
  if (task.stage == Task::Stage::kQueued) --queued_;
  if (task.stage == Task::Stage::kRunning) workers_.set_wanted(task.job_number, false);
}

void JobQueue::dequeue(const Task& task, const Requester& requester) {
  (requester.is_prefetch ? prefetched_ : waited_for_).remove(requester);
  short_[task.kind].waited_for.remove(requester);
}

void JobQueue::dispatch(uint64_t backlog) {
  bool changed = std::exchange(lost_a_worker_, false);
  for (Task* task = next(backlog); task != nullptr; task = next(backlog)) {
    start(*task);
    changed = true;
  }
  try {
    if (changed && wants_idle_worker()) workers_.keep_one_idle();
  } catch (const Error&) {
    // The job that needs it reports why it cannot be started.
  }
}

// Whether the next quick job would otherwise wait for a worker to start.
bool JobQueue::wants_idle_worker() {
  if (workers_.empty()) return true;
  return workers_.free() == 0 && std::ranges::any_of(feature_kinds(), [&](const FeatureKind& kind) {
           return kind.is_quick && short_[&kind].running == 0;
         });
}

Task* JobQueue::next(uint64_t backlog) {
  if (workers_.free() > 0 && backlog < backlog_limit_)
    return waited_for_.size() > 0 ? waited_for_.next() : prefetched_.next();
  if (backlog >= 2 * backlog_limit_) return nullptr;
  for (auto& [kind, jobs] : short_) {
    if (jobs.waited_for.size() > 0 && (jobs.running == 0 || workers_.free() > 0))
      return jobs.waited_for.next();
  }
  return nullptr;
}

void JobQueue::start(Task& task) {
  for (const auto& [number, requester] : task.requesters) dequeue(task, requester);
  --queued_;
  task.stage = Task::Stage::kRunning;
  task.job.cores = workers_.spare_cores(queued_);
  const unsigned short_jobs = task.is_short() ? 1 : 0;
  const auto done = [this, &task, short_jobs](const JobOutcome& outcome) {
    short_[task.kind].running -= short_jobs;
    task.job_number = 0;
    const Error* failure = std::get_if<Error>(&outcome);
    lost_a_worker_ |= failure != nullptr && failure->status() == SHMT_ABORTED;
    finished_(task, outcome);
  };
  short_[task.kind].running += short_jobs;
  try {
    WorkerPool::Started job = workers_.run(task.job, task.source->get(), buffers_, done);
    task.job_number = job.number;
    task.result = std::move(job.buffer);
  } catch (const Error& error) {
    done(error);
  }
}

}  // namespace shmt
