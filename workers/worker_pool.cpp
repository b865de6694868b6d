#include "workers/worker_pool.hpp"

#include <algorithm>

#include "libshm/base/user_text.hpp"
#include "libshm/wire/messages.hpp"

namespace shmt {
namespace {

constexpr uint64_t kLimitInterval = 25 * kMillisecond;
// A longer step between two looks at a job is time that this process spent suspended.
constexpr uint64_t kLongestStep = 10 * kLimitInterval;
// A caller whose timeout ran out may be asking again, and most short jobs end by themselves.
constexpr uint64_t kUnwantedGrace = 20 * kMillisecond;
// Each decoder of a video holds its own reference frames, so more would cost memory for little.
constexpr int64_t kMaxCoresPerJob = 4;

template <typename Job>
std::string frame_of(const Job& job) {
  return encode_frame({.code = static_cast<uint16_t>(Job::kCode)}, job);
}

JobOutcome outcome_in(const FrameReader& frame) {
  if (frame.header().code == SHMT_OK) return decode<JobResult>(frame.body());
  return Error(failure_status(frame.header().code), decode<Reply>(frame.body()).text);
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

WorkerPool::Worker& WorkerPool::start_worker() {
  std::list<Worker> started;
  Worker& worker = started.emplace_back(program_);
  watches_.add(worker.process.channel(), &worker);
  workers_.splice(workers_.end(), started);
  return worker;
}

void WorkerPool::keep_one_idle() {
  if (std::ranges::none_of(workers_, &Worker::is_idle)) start_worker();
}

bool WorkerPool::empty() const { return std::ranges::all_of(workers_, &Worker::killed); }

void WorkerPool::run(const FileJob& job, int source, int destination, Done done) {
  const auto fds = [&](Worker&) { return std::vector{source, destination}; };
  send(frame_of(job), fds, std::move(done));
}

void WorkerPool::run(VersionsJob job, Done done) {
  const auto no_fds = [](Worker&) { return std::vector<int>(); };
  send(frame_of(job), no_fds, std::move(done));
}

WorkerPool::Started WorkerPool::run(ObjectJob job, int source, const BufferRules& rules, Done done) {
  job.kept_bytes = rules.kept_bytes;
  SharedFd buffer;
  const auto take_buffer = [&](Worker& worker) {
    buffer = worker.buffers.take(rules);
    return std::vector{source, buffer->get()};
  };
  favour_worker_of(job.identity.name);
  Worker& worker = send(frame_of(job), take_buffer, std::move(done));
  worker.recent_sources.push_front(job.identity.name);
  if (worker.recent_sources.size() > 2 * kKeptScans) worker.recent_sources.pop_back();
  return {worker.job_number, std::move(buffer)};
}

void WorkerPool::favour_worker_of(const std::string& source) {
  const auto worker = std::ranges::find_if(workers_, [&](const Worker& each) {
    return each.is_idle() && std::ranges::count(each.recent_sources, source) > 0;
  });
  if (worker != workers_.end()) workers_.splice(workers_.begin(), workers_, worker);
}

WorkerPool::Worker& WorkerPool::send(const std::string& frame,
                                     const std::function<std::vector<int>(Worker&)>& fds_for, Done done) {
  // A job fits an empty socket buffer, so it is sent whole unless the worker has died.
  const auto accepts = [&](Worker& worker) {
    return worker.is_idle() && send_some(worker.process.channel(), frame, fds_for(worker)) > 0;
  };
  const auto idle = std::ranges::find_if(workers_, accepts);
  const bool is_new = idle == workers_.end();
  Worker& worker = is_new ? start_worker() : *idle;
  if (is_new) accepts(worker);  // if it died at once, its job fails with how it ended
  worker.done = std::move(done);
  worker.job_number = ++jobs_;
  worker.run_ns = 0;
  worker.counted_until_ns = now_ns();
  worker.unwanted_since_ns.reset();
  ++busy_;
  watches_.start_timer(kLimitInterval);
  return worker;
}

void WorkerPool::set_wanted(uint64_t number, bool wanted) {
  const auto worker = std::ranges::find(workers_, number, &Worker::job_number);
  if (worker != workers_.end() && worker->done)
    worker->unwanted_since_ns = wanted ? std::nullopt : std::optional(now_ns());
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
  worker.buffers.drop_grown();
  std::exchange(worker.done, nullptr)(outcome);
}

std::optional<Error> WorkerPool::reason_to_kill(const Worker& worker) const {
  if (worker.unwanted_since_ns && now_ns() - *worker.unwanted_since_ns > kUnwantedGrace)
    return Error(SHMT_ABORTED, "nobody waits for the result any more");
  if (worker.run_ns > limits_.time_ns) {
    return Error(SHMT_BAD_MEDIA,
                 text("the worker passed its time limit of {} s on this file (raise --job-timeout)",
                      to_seconds(limits_.time_ns)));
  }
  if (worker.process.private_bytes() > limits_.memory_bytes) {
    return Error(SHMT_BAD_MEDIA,
                 text("the worker passed its memory limit of {} on this file (raise --worker-memory)",
                      human_bytes(limits_.memory_bytes)));
  }
  return std::nullopt;
}

void WorkerPool::enforce_limits() {
  for (Worker& worker : workers_) {
    const uint64_t now = now_ns();
    const uint64_t step = now - std::exchange(worker.counted_until_ns, now);
    worker.run_ns += step <= kLongestStep ? step : kLimitInterval;
    const auto reason = worker.done ? reason_to_kill(worker) : std::nullopt;
    if (!reason) continue;
    worker.process.kill();
    worker.killed = true;
    finish(worker, *reason);
  }
  if (busy_ > 0) watches_.start_timer(kLimitInterval);
}

}  // namespace shmt
