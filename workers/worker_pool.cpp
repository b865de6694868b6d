#include "workers/worker_pool.hpp"

#include <algorithm>

#include "libshm/base/user_text.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {
namespace {

constexpr uint64_t kLimitInterval = 50 * kMillisecond;
// Each decoder of a video holds its own reference frames, so more would cost memory for little.
constexpr int64_t kMaxCoresPerJob = 4;

JobOutcome outcome_in(const FrameReader& frame) {
  if (frame.header().code == SHMT_OK) return decode<JobResult>(frame.body());
  return Error(status_from_wire(frame.header().code), decode<Reply>(frame.body()).text);
}

}  // namespace

void WorkerPool::attend() {
  const auto ready = watches_.next_ready();
  if (!ready) return;
  if (*ready == nullptr) {
    enforce_limits();
  } else {
    read(*static_cast<Worker*>(*ready));
  }
}

uint32_t WorkerPool::spare_cores(size_t others) const {
  const int64_t spare = int64_t{std::min(limits_.count, cores_)} - busy_ - static_cast<int64_t>(others);
  return static_cast<uint32_t>(std::clamp<int64_t>(spare, 1, kMaxCoresPerJob));
}

void WorkerPool::start_worker() {
  std::list<Worker> started;
  Worker& worker = started.emplace_back(program_);
  watches_.add(worker.process.channel(), &worker);
  workers_.splice(workers_.end(), started);
}

void WorkerPool::send(const std::string& frame, std::span<const int> fds, Done done) {
  // A job fits an empty socket buffer, so it is sent whole unless the worker has died.
  const auto accepts = [&](Worker& worker) {
    return !worker.done && !worker.killed && send_some(worker.process.channel(), frame, fds) > 0;
  };
  auto worker = std::ranges::find_if(workers_, accepts);
  if (worker == workers_.end()) {
    start_worker();
    worker = std::prev(workers_.end());
    accepts(*worker);  // if it died at once, its job fails with how it ended
  }
  worker->done = std::move(done);
  worker->started_ns = now_ns();
  ++busy_;
  watches_.start_timer(kLimitInterval);
}

void WorkerPool::read(Worker& worker) {
  auto progress = FrameReader::Progress::kClosed;
  JobOutcome outcome;
  try {
    progress = worker.reader.read(worker.process.channel());
    if (progress == FrameReader::Progress::kWhole) outcome = outcome_in(worker.reader);
  } catch (const Error&) {
    progress = FrameReader::Progress::kClosed;  // a worker that talks nonsense counts as crashed
  }
  if (progress == FrameReader::Progress::kWhole) {
    worker.reader.clear();
    finish(worker, outcome);
  } else if (progress == FrameReader::Progress::kClosed) {
    worker.killed = true;
    watches_.remove(worker.process.channel());
    finish(worker,
           Error(SHMT_BAD_MEDIA, text("the worker crashed on this file ({})", worker.process.reap())));
    workers_.remove_if([&](const Worker& other) { return &other == &worker; });
  }
}

void WorkerPool::finish(Worker& worker, const JobOutcome& outcome) {
  if (!worker.done) return;
  --busy_;
  std::exchange(worker.done, nullptr)(outcome);
}

void WorkerPool::enforce_limits() {
  for (Worker& worker : workers_) {
    if (!worker.done) continue;
    std::string reason;
    if (now_ns() - worker.started_ns > limits_.time_ns) {
      reason = text("time limit of {} s on this file (raise --job-timeout)", to_seconds(limits_.time_ns));
    } else if (worker.process.private_bytes() > limits_.memory_bytes) {
      reason =
          text("memory limit of {} on this file (raise --worker-memory)", human_bytes(limits_.memory_bytes));
    } else {
      continue;
    }
    worker.process.kill();
    worker.killed = true;
    finish(worker, Error(SHMT_BAD_MEDIA, "the worker passed its " + reason));
  }
  if (busy_ > 0) watches_.start_timer(kLimitInterval);
}

}  // namespace shmt
