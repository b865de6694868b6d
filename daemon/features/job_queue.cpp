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

void JobQueue::add(Task& task, const Requester& requester) {
  (requester.is_prefetch ? prefetched_ : waited_for_).add(requester, task);
  if (task.is_short() && !requester.is_prefetch) short_[task.kind].waited_for.add(requester, task);
}

void JobQueue::remove(const Task& task, const Requester& requester) {
  (requester.is_prefetch ? prefetched_ : waited_for_).remove(requester);
  short_[task.kind].waited_for.remove(requester);
}

void JobQueue::replace_idle_worker() {
  try {
    if (std::exchange(may_lack_idle_worker_, false) && wants_idle_worker()) workers_.keep_one_idle();
  } catch (const Error&) {
    // The job that needs it reports why it cannot be started.
  }
}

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

void JobQueue::start(Task& task, size_t queued) {
  may_lack_idle_worker_ = true;
  task.job.cores = workers_.spare_cores(queued);
  const unsigned short_jobs = task.is_short() ? 1 : 0;
  const auto done = [this, &task, short_jobs](const JobOutcome& outcome) {
    short_[task.kind].running -= short_jobs;
    task.job_number = 0;
    const Error* failure = std::get_if<Error>(&outcome);
    may_lack_idle_worker_ |= failure != nullptr && failure->status() == SHMT_ABORTED;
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
