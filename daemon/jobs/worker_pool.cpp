#include "daemon/jobs/worker_pool.hpp"

#include <algorithm>

#include "libshm/format/messages.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {
namespace {

constexpr uint64_t kLimitInterval = 50 * kMillisecond;
// Each decoder of a video holds its own reference frames, so more would cost memory for little.
constexpr int64_t kMaxCoresPerJob = 4;

}  // namespace

WorkerPool::WorkerPool(EventLoop& loop, const WorkerLimits& limits)
    : loop_(loop), limits_(limits), limit_timer_(loop, [this] { enforce_limits(); }) {}

uint32_t WorkerPool::spare_cores(size_t others) const {
  const int64_t spare = int64_t{std::min(limits_.count, cores_)} - busy_ - static_cast<int64_t>(others);
  return static_cast<uint32_t>(std::clamp<int64_t>(spare, 1, kMaxCoresPerJob));
}

void WorkerPool::start_worker() {
  std::list<Worker> started;
  Worker& worker = started.emplace_back(program_);
  worker.watch.emplace(loop_, worker.process.channel(), [this, &worker] { read(worker); });
  workers_.splice(workers_.end(), started);
}

void WorkerPool::run(const Job& job, std::span<const int> fds, Done done) {
  const std::string frame = encode_frame({}, job);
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
  limit_timer_.fire_by(worker->started_ns + kLimitInterval);
}

void WorkerPool::read(Worker& worker) {
  auto progress = FrameReader::Progress::kClosed;
  Reply reply;
  try {
    progress = worker.reader.read(worker.process.channel());
    if (progress == FrameReader::Progress::kWhole) reply = decode<Reply>(worker.reader.body());
  } catch (const Error&) {
    progress = FrameReader::Progress::kClosed;  // a worker that talks nonsense counts as crashed
  }
  if (progress == FrameReader::Progress::kWhole) {
    const auto status = static_cast<shmt_status>(worker.reader.header().code);
    worker.reader.clear();
    finish(worker, status, reply.text);
  } else if (progress == FrameReader::Progress::kClosed) {
    worker.killed = true;
    finish(worker, SHMT_BAD_MEDIA, text("the worker crashed on this file ({})", worker.process.reap()));
    workers_.remove_if([&](const Worker& other) { return &other == &worker; });
  }
}

void WorkerPool::finish(Worker& worker, shmt_status status, const std::string& message) {
  if (!worker.done) return;
  --busy_;
  std::exchange(worker.done, nullptr)(status, message);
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
    finish(worker, SHMT_BAD_MEDIA, "the worker passed its " + reason);
  }
  if (busy_ > 0) limit_timer_.fire_by(now_ns() + kLimitInterval);
}

}  // namespace shmt
