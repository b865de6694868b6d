#include "workers/worker_pool.hpp"

#include <fcntl.h>
#include <unistd.h>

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

SharedFd duplicate(int fd) {
  UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (!copy) fail_errno("cannot keep a file open for its job");
  return std::make_shared<UniqueFd>(std::move(copy));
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
  Order order{.frame = frame_of(job), .source = duplicate(source)};
  order.fds = {order.source->get(), destination};
  send(std::move(order), nullptr, std::move(done));
}

void WorkerPool::run(VersionsJob job, Done done) { send({.frame = frame_of(job)}, nullptr, std::move(done)); }

// The source is not duplicated: closing a descriptor can block, and this may be the daemon's event loop.
WorkerPool::Started WorkerPool::run(ObjectJob job, int source, const BufferRules& rules, Done done) {
  job.kept_bytes = rules.kept_bytes;
  favour_worker_of(job.identity.name);
  Worker& worker = send({.frame = frame_of(job), .fds = {source, -1}}, &rules, std::move(done));
  worker.recent_sources.push_front(job.identity.name);
  if (worker.recent_sources.size() > 2 * kKeptScans) worker.recent_sources.pop_back();
  return {worker.job_number, worker.order.buffer};
}

void WorkerPool::favour_worker_of(const std::string& source) {
  const auto worker = std::ranges::find_if(workers_, [&](const Worker& each) {
    return each.is_idle() && std::ranges::count(each.recent_sources, source) > 0;
  });
  if (worker != workers_.end()) workers_.splice(workers_.begin(), workers_, worker);
}

WorkerPool::Worker& WorkerPool::send(Order order, const BufferRules* rules, Done done) {
  // A job fits an empty socket buffer, so it is sent whole unless the worker has died.
  const auto accepts = [&](Worker& worker) {
    if (!worker.is_idle()) return false;
    if (rules != nullptr) {
      order.buffer = worker.buffers.take(*rules);
      order.fds.back() = order.buffer->get();
    }
    return send_some(worker.process.channel(), order.frame, order.fds) > 0;
  };
  const auto idle = std::ranges::find_if(workers_, accepts);
  const bool is_new = idle == workers_.end();
  Worker& worker = is_new ? start_worker() : *idle;
  if (is_new) accepts(worker);  // if it died at once, that is noticed like any other death
  assign(worker, std::move(order), ++jobs_, std::move(done));
  ++busy_;
  watches_.start_timer(kLimitInterval);
  return worker;
}

void WorkerPool::assign(Worker& worker, Order order, uint64_t number, Done done) {
  worker.done = std::move(done);
  worker.order = std::move(order);
  worker.job_number = number;
  worker.run_ns = 0;
  worker.counted_until_ns = now_ns();
  worker.unwanted_since_ns.reset();
}

// Not to an idle one, which may have been killed at the same moment.
bool WorkerPool::repeat_job(Worker& dead) {
  const std::vector<int>& fds = dead.order.fds;
  if (dead.order.source && (ftruncate(fds.back(), 0) != 0 || lseek(fds.back(), 0, SEEK_SET) != 0))
    return false;
  try {
    Worker& worker = start_worker();
    send_some(worker.process.channel(), dead.order.frame, fds);
    dead.order.is_repeated = true;
    assign(worker, std::move(dead.order), std::exchange(dead.job_number, 0),
           std::exchange(dead.done, nullptr));
    worker.unwanted_since_ns = dead.unwanted_since_ns;
    worker.buffers = std::move(dead.buffers);
    return true;
  } catch (const Error&) {
    return false;
  }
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
    return bury(worker, true);
  }
  if (progress == FrameReader::Progress::kWhole) {
    worker.reader.clear();
    finish(worker, outcome);
  } else if (progress == FrameReader::Progress::kClosed) {
    bury(worker, false);
  }
}

void WorkerPool::bury(Worker& worker, bool talked_nonsense) {
  worker.killed = true;
  watches_.remove(worker.process.channel());
  const ProcessEnd end = worker.process.reap();
  if (talked_nonsense || end.is_crash()) {
    finish(worker, Error(SHMT_BAD_MEDIA, text("the worker crashed on this file ({})", end.description())));
  } else if (worker.done && (worker.order.is_repeated || !repeat_job(worker))) {
    finish(worker,
           Error(SHMT_UNAVAILABLE,
                 text("the worker was killed ({}), and a second try failed too; the file is not to blame "
                      "(if the kernel ran out of memory, give it more, or use fewer workers)",
                      end.description())));
  }
  workers_.remove_if([&](const Worker& other) { return &other == &worker; });
}

void WorkerPool::finish(Worker& worker, const JobOutcome& outcome) {
  if (!worker.done) return;
  --busy_;
  worker.order = {};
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
