#include "daemon/disk/watched_work.hpp"

#include "libshm/base/error.hpp"
#include "libshm/base/units.hpp"

namespace shmt {
namespace {

constexpr size_t kWatchedThreads = 256;
constexpr uint64_t kLeastAdvance = 4 * kMiB;
// Patience is counted in ticks, so that time in which the whole daemon was stopped does not count.
constexpr unsigned kTicks = 4;

}  // namespace

void WatchedWork::Operation::advance(uint64_t bytes) {
  if (given_up_) fail(SHMT_ABORTED, "the work was given up");
  bytes_ += bytes;
}

void WatchedWork::Operation::commit(const std::function<void()>& step) {
  const std::lock_guard lock(committing_);
  advance(0);
  step();
}

WatchedWork::WatchedWork(EventLoop& loop, uint64_t patience_ns, std::string subject)
    : threads_(loop, kWatchedThreads),
      timer_(loop, [this] { tick(); }),
      patience_ns_(patience_ns),
      subject_(std::move(subject)) {}

WatchedWork::~WatchedWork() {
  for (const Watch& watch : watches_) {
    const std::lock_guard lock(watch.operation->committing_);
    watch.operation->given_up_ = true;
  }
}

void WatchedWork::post(Work work, Executor::Done done) {
  const auto operation = std::make_shared<Operation>();
  const auto watch = watches_.insert(watches_.end(), {operation, std::move(done)});
  timer_.fire_by(now_ns() + patience_ns_ / kTicks);
  threads_.post(
      [operation, work = std::move(work)] {
        operation->advance(0);
        work(*operation);
      },
      [this, operation, watch](const std::exception_ptr& failure) {
        if (operation->given_up_) {
          --stuck_;
          return;
        }
        const Executor::Done finish = std::move(watch->done);
        watches_.erase(watch);
        finish(failure);
      });
}

void WatchedWork::tick() {
  std::list<Watch> given_up;
  for (auto next = watches_.begin(); next != watches_.end();) {
    const auto watch = next++;
    Operation& operation = *watch->operation;
    if (const uint64_t bytes = operation.bytes_; bytes - watch->bytes >= kLeastAdvance) {
      watch->bytes = bytes;
      watch->idle_ticks = 0;
    }
    if (++watch->idle_ticks <= kTicks) continue;
    const std::unique_lock lock(operation.committing_, std::try_to_lock);
    if (!lock) continue;
    operation.given_up_ = true;
    given_up.splice(given_up.end(), watches_, watch);
  }
  stuck_ += given_up.size();
  if (!watches_.empty()) timer_.fire_by(now_ns() + patience_ns_ / kTicks);
  for (const Watch& watch : given_up) {
    watch.done(std::make_exception_ptr(
        Error(SHMT_TIMEOUT, text("{} has stalled for {} s", subject_, to_seconds(patience_ns_)))));
  }
}

}  // namespace shmt
