// Long-lived shmtensor-worker processes, each with one job at a time under a time and a memory limit.
#pragma once

#include <functional>
#include <list>
#include <optional>
#include <span>

#include "libshm/base/cgroup.hpp"
#include "libshm/base/clock.hpp"
#include "libshm/wire/frame.hpp"
#include "workers/job.hpp"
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
  unsigned free() const { return limits_.count - busy_; }
  // The cores for a job that starts now while `others` wait: those that nothing else will use.
  uint32_t spare_cores(size_t others) const;

  // Starts a worker ahead of its first job. Otherwise they start, and are replaced, when they are needed.
  void start_worker();

  // Needs a free worker. `fds` start with the media's. `done` is called once, from attend(): a worker
  // that crashes or passes a limit fails its job with BadMedia. Throws if no worker can be started.
  template <typename Job>
  void run(const Job& job, std::span<const int> fds, Done done) {
    send(encode_frame({.code = static_cast<uint16_t>(Job::kCode)}, job), fds, std::move(done));
  }

 private:
  struct Worker {
    explicit Worker(const std::string& program) : process({program}) {}

    WorkerProcess process;
    FrameReader reader;
    Done done;  // set while it has a job
    uint64_t started_ns = 0;
    bool killed = false;
  };

  void send(const std::string& frame, std::span<const int> fds, Done done);
  void read(Worker& worker);
  void finish(Worker& worker, const JobOutcome& outcome);
  void enforce_limits();

  WatchSet watches_;
  WorkerLimits limits_;
  std::string program_ = sibling_program("shmtensor-worker");
  unsigned cores_ = usable_cores();
  std::list<Worker> workers_;
  unsigned busy_ = 0;
};

}  // namespace shmt
