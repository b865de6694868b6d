#include "libshm/cuda/late_releases.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <list>
#include <mutex>
#include <thread>

#include "libshm/base/scope_exit.hpp"
#include "libshm/base/system.hpp"
#include "libshm/cuda/driver.hpp"
#include "libshm/process/wait.hpp"

namespace shmt::cuda {
namespace {

constexpr std::chrono::microseconds kBetweenQueries{200};
constexpr uint64_t kLongestAwait = 10 * kSecond;

struct LateRelease {
  uint64_t number;
  int ordinal;
  std::vector<void*> events;  // none stands for the whole device
  std::vector<std::shared_ptr<const void>> kept;
};

// Each has a thread, so that a wait for a device holds up no release that names its streams.
struct Lane {
  std::list<LateRelease> waiting;
  std::atomic<uint32_t> arrivals = 0;  // a futex
  bool has_thread = false;
};

struct LateReleases {
  std::mutex mutex;
  Lane by_events, by_device;
  uint64_t last_number = 0;
};

// Never destroyed: its threads run until the process ends.
std::atomic<LateReleases*> late_releases;

// An error is a context that has failed, and runs nothing more.
bool has_passed(const LateRelease& release) {
  bool passed = true;
  if_possible([&] {
    const ContextScope context(release.ordinal);
    passed = std::ranges::none_of(release.events,
                                  [](void* event) { return driver().cuEventQuery(event) == kErrorNotReady; });
    if (!passed) return;
    for (void* event : release.events) driver().cuEventDestroy_v2(event);
  });
  return passed;
}

void serve(LateReleases& all, Lane& lane) {
  // Otherwise a query here would break a graph that another thread is capturing.
  int mode = kRelaxedCaptureMode;
  driver().cuThreadExchangeStreamCaptureMode(&mode);
  while (true) {
    std::vector<std::list<LateRelease>::iterator> done;
    std::unique_lock lock(all.mutex);
    const uint32_t arrivals = lane.arrivals;
    for (auto each = lane.waiting.begin(); each != lane.waiting.end(); ++each) done.push_back(each);
    lock.unlock();

    std::set<int> idle_devices;
    const size_t busy = std::erase_if(done, [&](auto release) {
      if (!release->events.empty()) return !has_passed(*release);
      if (!idle_devices.insert(release->ordinal).second) return false;
      if_possible([&] {
        const ContextScope context(release->ordinal);
        synchronize(nullptr);
      });
      return false;
    });

    lock.lock();
    for (const auto release : done) lane.waiting.erase(release);
    lock.unlock();
    if (busy > 0) {
      std::this_thread::sleep_for(kBetweenQueries);
    } else {
      futex_wait(lane.arrivals, arrivals, kForever);
    }
  }
}

// The program's signals are for its own threads.
void start_thread(LateReleases& all, Lane& lane) {
  sigset_t every, before;
  sigfillset(&every);
  pthread_sigmask(SIG_SETMASK, &every, &before);
  const ScopeExit restore([&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); });
  std::thread(serve, std::ref(all), std::ref(lane)).detach();
  lane.has_thread = true;
}

// A child has none of its parent's work to wait for, and must not keep the leases. These handlers are newer
// than the library's others, so they run first before a fork, and last after it.
LateReleases& started_late_releases() {
  static std::once_flag started;
  std::call_once(started, [] {
    late_releases = new LateReleases;
    const auto forget = [] {
      LateReleases& all = *late_releases;
      for (Lane* lane : {&all.by_events, &all.by_device}) lane->waiting.clear();
      all.mutex.unlock();
    };
    pthread_atfork([] { late_releases.load()->mutex.lock(); }, [] { late_releases.load()->mutex.unlock(); },
                   forget);
    // The driver must not shut down under a thread that is calling it.
    std::atexit([] { if_possible(await_late_releases); });
  });
  return *late_releases;
}

std::vector<void*> record_events(const std::set<void*>& streams, int ordinal) {
  const ContextScope context(ordinal);
  std::vector<void*> events;
  for (void* stream : streams) {
    void* event = nullptr;
    Result result = driver().cuEventCreate(&event, kEventWithoutTiming);
    if (result == kSuccess) result = driver().cuEventRecord(events.emplace_back(event), stream);
    if (result == kSuccess) continue;
    for (void* made : events) driver().cuEventDestroy_v2(made);
    check(result, "record an event");
  }
  return events;
}

// 0 if none waits.
uint64_t oldest_number(LateReleases& all) {
  const std::lock_guard lock(all.mutex);
  uint64_t oldest = 0;
  for (const Lane* lane : {&all.by_events, &all.by_device}) {
    if (!lane->waiting.empty() && (oldest == 0 || lane->waiting.front().number < oldest))
      oldest = lane->waiting.front().number;
  }
  return oldest;
}

}  // namespace

void release_after(const std::set<void*>& streams, int ordinal,
                   std::vector<std::shared_ptr<const void>> kept) {
  LateReleases& all = started_late_releases();
  const bool for_device = streams.contains(nullptr);
  Lane& lane = for_device ? all.by_device : all.by_events;
  std::vector<void*> events = for_device ? std::vector<void*>() : record_events(streams, ordinal);
  const std::lock_guard lock(all.mutex);
  if (!lane.has_thread) start_thread(all, lane);
  lane.waiting.push_back({++all.last_number, ordinal, std::move(events), std::move(kept)});
  ++lane.arrivals;
  futex_wake_one(lane.arrivals);
}

bool has_late_releases() { return late_releases != nullptr && oldest_number(*late_releases) != 0; }

void await_late_releases() {
  if (late_releases == nullptr) return;
  LateReleases& all = *late_releases;
  std::unique_lock lock(all.mutex);
  const uint64_t last = all.last_number;
  lock.unlock();
  for (Wait wait(kLongestAwait); wait.slice() > 0; std::this_thread::sleep_for(kBetweenQueries)) {
    if (const uint64_t oldest = oldest_number(all); oldest == 0 || oldest > last) return;
  }
}

}  // namespace shmt::cuda
