// Long-lived shmtensor-worker processes, each with one job at a time under a time and a memory limit.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <optional>
#include <span>

#include "libshm/base/cgroup.hpp"
#include "libshm/base/clock.hpp"
#include "libshm/wire/frame.hpp"
#include "workers/job.hpp"
#include "workers/result_buffers.hpp"
#include "workers/watch_set.hpp"
#include "workers/worker_process.hpp"

namespace shmt {

struct WorkerLimits {
  unsigned count = usable_cores();
  uint64_t time_ns = 600 * kSecond;
  uint64_t memory_bytes = 4 * kGiB;  // private and resident
};

class WorkerPool {
 public:
  using Done = std::function<void(const JobOutcome&)>;

  explicit WorkerPool(const WorkerLimits& limits) : limits_(limits) {}

  // Call attend() whenever this is readable.
  int fd() const { return watches_.fd(); }
  void attend();

  unsigned busy() const { return busy_; }
  unsigned free() const { return limits_.count - std::min(busy_, limits_.count); }
  // The cores for a job that starts now while `others` wait: those that nothing else will use.
  uint32_t spare_cores(size_t others) const;

  // Starts a worker ahead of its job, unless one is idle. Otherwise they start when they are needed.
  void keep_one_idle();
  bool empty() const;

  // These run a job whether or not a worker is free. `done` is called once, from attend(): a worker that
  // crashes or passes a limit fails its job with BadMedia. A job whose worker is killed from outside is run
  // again, and the second time fails with Unavailable. They throw if no worker can be started.
  // `destination` must stay open until `done` is called.
  void run(const FileJob& job, int source, int destination, Done done);
  void run(VersionsJob job, Done done);
  struct Started {
    uint64_t number;
    SharedFd buffer;
  };
  // `source` must stay open until `done` is called.
  Started run(ObjectJob job, int source, const BufferRules& rules, Done done);
  // A job that stays unwanted for some tens of milliseconds is killed, and fails with Aborted.
  void set_wanted(uint64_t number, bool wanted);

 private:
  // What it takes to run a job, also a second time.
  struct Order {
    std::string frame;
    std::vector<int> fds;
    SharedFd source;  // of a FileJob, whose last descriptor is its destination
    SharedFd buffer;  // of an ObjectJob
    bool is_repeated = false;
  };

  struct Worker {
    explicit Worker(const std::string& program) : process({program}) {}

    WorkerProcess process;
    FrameReader reader;
    Done done;  // set while it has a job
    Order order;
    uint64_t job_number = 0;
    uint64_t run_ns = 0;                     // its job's time, less any that this process was suspended
    std::deque<std::string> recent_sources;  // it may still have their scans
    uint64_t counted_until_ns = 0;
    std::optional<uint64_t> unwanted_since_ns;
    ResultBuffers buffers;
    bool killed = false;

    bool is_idle() const { return !done && !killed; }
  };

  Worker& start_worker();
  // Puts a worker that has had the source lately first in line.
  void favour_worker_of(const std::string& source);
  // With `rules`, the job also gets one of the worker's buffers.
  Worker& send(Order order, const BufferRules* rules, Done done);
  void assign(Worker& worker, Order order, uint64_t number, Done done);
  // Hands the job of a worker that has died to a new one. False if it cannot be started.
  bool repeat_job(Worker& dead);
  void bury(Worker& worker, bool talked_nonsense);
  std::optional<Error> reason_to_kill(const Worker& worker) const;
  void read(Worker& worker);
  void finish(Worker& worker, const JobOutcome& outcome);
  void enforce_limits();

  WatchSet watches_;
  WorkerLimits limits_;
  std::string program_ = sibling_program("shmtensor-worker");
  unsigned cores_ = usable_cores();
  std::list<Worker> workers_;
  unsigned busy_ = 0;
  uint64_t jobs_ = 0;
};

}  // namespace shmt
