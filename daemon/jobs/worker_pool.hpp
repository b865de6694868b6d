// Long-lived shmtensor-worker processes, each with one job at a time under a time and a memory limit.
#pragma once

#include <list>
#include <optional>
#include <span>

#include "daemon/jobs/job.hpp"
#include "daemon/jobs/worker_process.hpp"
#include "daemon/loop/event_loop.hpp"
#include "libshm/format/clock.hpp"
#include "libshm/format/frame.hpp"

namespace shmt {

struct WorkerLimits {
  unsigned count = usable_cores();
  uint64_t time_ns = 600 * kSecond;
  uint64_t memory_bytes = 4 * kGiB;  // private and resident
};

class WorkerPool {
 public:
  // The worker's status, and its error or whatever else it had to say.
  using Done = std::function<void(shmt_status, const std::string&)>;

  WorkerPool(EventLoop& loop, const WorkerLimits& limits);

  unsigned busy() const { return busy_; }
  unsigned free() const { return limits_.count - busy_; }
  // The cores for a job that starts now while `others` wait: those that nothing else will use.
  uint32_t spare_cores(size_t others) const;

  // Starts a worker ahead of its first job. Otherwise they start, and are replaced, when they are needed.
  void start_worker();

  // Needs a free worker. `fds` start with the media's. `done` is called once, from the event loop: a worker
  // that crashes or passes a limit fails its job with BadMedia. Throws if no worker can be started.
  void run(const Job& job, std::span<const int> fds, Done done);

 private:
  struct Worker {
    explicit Worker(const std::string& program) : process({program}) {}

    WorkerProcess process;
    std::optional<ReadWatch> watch;
    FrameReader reader;
    Done done;  // set while it has a job
    uint64_t started_ns = 0;
    bool killed = false;
  };

  void read(Worker& worker);
  void finish(Worker& worker, shmt_status status, const std::string& message);
  void enforce_limits();

  EventLoop& loop_;
  WorkerLimits limits_;
  std::string program_ = sibling_program("shmtensor-worker");
  unsigned cores_ = usable_cores();
  std::list<Worker> workers_;
  unsigned busy_ = 0;
  Timer limit_timer_;
};

}  // namespace shmt
