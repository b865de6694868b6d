#include "daemon/server/exit_watch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "daemon/server/keepers.hpp"
#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/newer_kernels.hpp"

namespace shmt {
namespace {

constexpr uint64_t kNsBetweenLooks = 200'000'000;

}  // namespace

ExitWatch::ExitWatch(EventLoop& loop, pid_t process, EventSource::Callback ended)
    : ended_(std::move(ended)), next_look_(loop, [this] { look(); }) {
  process_.reset(static_cast<int>(syscall(kPidfdOpen, process, 0)));
  if (process_) {
    watch_.emplace(loop, process_.get(), ended_);
    return;
  }
  if (errno != ESRCH) process_.reset(open(text("/proc/{}/stat", process).c_str(), O_RDONLY | O_CLOEXEC));
  if (!process_) fail_errno("cannot watch process {} for --stop-with", process);
  next_look_.fire_by(now_ns());
}

void ExitWatch::look() {
  if (!shows_a_live_process(process_.get())) return ended_();
  next_look_.fire_by(now_ns() + kNsBetweenLooks);
}

}  // namespace shmt
