#include "daemon/objects/sweeper.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

constexpr uint64_t kEagerSweep = 2 * kMillisecond;
constexpr uint64_t kBusySweep = 50 * kMillisecond;
constexpr uint64_t kIdleSweep = 2 * kSecond;
// Trying the waiters is slow with many clients or leased objects, so it rests this many times its cost.
constexpr uint64_t kRetryRest = 4;

}  // namespace

Sweeper::Sweeper(EventLoop& loop, Store& store, const Connections& connections)
    : store_(store), connections_(connections), interval_ns_(kIdleSweep), timer_(loop, [this] { attend(); }) {
  schedule(kEagerSweep);
}

void Sweeper::note_request() { schedule(kBusySweep); }
void Sweeper::note_hangup() { schedule(kEagerSweep); }

void Sweeper::admit(Admission::Request request) {
  store_.admission().submit(std::move(request));
  if (store_.admission().any_wait()) schedule(kEagerSweep);
}

void Sweeper::attend() {
  store_.attend();
  warn_of_idle_objects();
  if (const uint64_t start = now_ns(); store_.admission().any_wait() && start >= next_retry_ns_) {
    store_.admission().retry();
    next_retry_ns_ = now_ns() + std::min(kRetryRest * (now_ns() - start), kSecond);
  }
  interval_ns_ *= 2;
  if (store_.admission().any_wait()) return schedule(kEagerSweep);
  // This is also the heartbeat that tells clients with unanswered requests that the daemon is at work.
  schedule(store_.needs_sweeps() || connections_.any_unanswered() ? kBusySweep : kIdleSweep);
}

void Sweeper::warn_of_idle_objects() {
  const uint64_t idle = store_.registry().counter(Counter::kIdleBytes);
  const uint64_t capacity = store_.registry().counter(Counter::kCapacityBytes);
  if (idle < capacity / 2 || now_ns() < next_warning_ns_) return;
  next_warning_ns_ = now_ns() + kIdleTime;
  spdlog::warn(
      "objects that have no ttl and have not been read for ten minutes hold {} of {} (take them, or give "
      "them "
      "a ttl); {}",
      human_bytes(idle), human_bytes(capacity), store_.dependents().describe_oldest(kHostBudget));
}

void Sweeper::schedule(uint64_t interval_ns) {
  interval_ns_ = std::min(interval_ns_, interval_ns);
  timer_.fire_by(std::min(now_ns() + interval_ns_, store_.next_expiry_ns()));
}

}  // namespace shmt
