#include "libshm/watch/watcher.hpp"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <thread>

#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"
#include "libshm/process/fork.hpp"

namespace shmt {
namespace {

using Word = const std::atomic<uint32_t>;

constexpr size_t kWordsPerThread = 127;  // futex_waitv takes 128, and one is the shard's `changes`
constexpr uint64_t kLapseInterval = 250 * kMillisecond;
constexpr uint64_t kPollInterval = 5 * kMillisecond;

// For futex_waitv, which came with Linux 5.16 and which older headers lack.
constexpr long kFutexWaitv = 449;
struct FutexWaiter {
  FutexWaiter(Word& word, uint32_t expected) : value(expected), address(reinterpret_cast<uintptr_t>(&word)) {}

  uint64_t value, address;
  uint32_t flags = 2;  // 32 bits, shared
  uint32_t reserved = 0;
};

void sleep_on_all(const std::vector<FutexWaiter>& words, uint64_t until_ns) {
  const timespec until{static_cast<time_t>(until_ns / kSecond), static_cast<long>(until_ns % kSecond)};
  if (syscall(kFutexWaitv, words.data(), words.size(), 0, &until, CLOCK_MONOTONIC) >= 0) return;
  if (errno == ENOSYS || errno == EPERM)
    futex_wait(*reinterpret_cast<Word*>(words[0].address), static_cast<uint32_t>(words[0].value),
               kPollInterval);
}

}  // namespace

struct Watcher::Shared {
  struct Group {
    std::map<uint64_t, std::unique_ptr<Watch>> watches;  // by number
    uint32_t seen = 0;
  };
  struct Shard {
    std::unordered_map<Word*, Group> groups;
    std::atomic<uint32_t> changes = 0;
  };

  void report(uint64_t number, shmt_status status) {
    places.erase(number);
    events.push_back({number, status});
    if (events.size() == 1) eventfd_write(signal.get(), 1);
  }

  void look_at(Group& group, bool for_lapse) {
    Watch& first = *group.watches.begin()->second;
    const uint32_t now = first.arm();
    const bool lapsed = for_lapse && first.has_lapsed();
    const uint64_t winners = first.winners();
    // A queue's waiters are looked at even with no change: one that was told of a message may have been
    // cancelled.
    if (std::exchange(group.seen, now) == now && !lapsed && !(for_lapse && winners != UINT64_MAX)) return;
    uint64_t told = 0;
    for (auto watch = group.watches.begin(); watch != group.watches.end() && (lapsed || told < winners);) {
      const auto status = lapsed ? SHMT_OK : watch->second->outcome();
      if (status) report(watch->first, *status);
      told += status ? 1 : 0;
      watch = status ? group.watches.erase(watch) : std::next(watch);
    }
  }

  // A shard's thread. It ends, with the shard, at the first check for lapses that finds nothing to watch.
  void serve(Shard& shard) {
    std::vector<FutexWaiter> words;
    uint64_t next_lapse_ns = now_ns() + kLapseInterval;
    for (std::unique_lock lock(mutex); !stopping; lock.lock()) {
      const bool for_lapse = now_ns() >= next_lapse_ns;
      if (for_lapse) next_lapse_ns = now_ns() + kLapseInterval;
      words.assign(1, {shard.changes, shard.changes});
      for (auto group = shard.groups.begin(); group != shard.groups.end();) {
        look_at(group->second, for_lapse);
        if (group->second.watches.empty()) {
          group = shard.groups.erase(group);
        } else {
          words.emplace_back(*group->first, group->second.seen);
          ++group;
        }
      }
      if (for_lapse && shard.groups.empty()) {
        shards.remove_if([&](const Shard& each) { return &each == &shard; });
        return;
      }
      lock.unlock();
      sleep_on_all(words, next_lapse_ns);
    }
  }

  static void wake(Shard& shard) {
    ++shard.changes;
    futex_wake_one(shard.changes);
  }

  UniqueFd signal{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  std::mutex mutex;
  std::list<Shard> shards;
  std::unordered_map<uint64_t, std::pair<Shard*, Word*>> places;  // by number
  std::deque<shmt_event> events;
  uint64_t last_number = 0;
  bool stopping = false;
};

Watcher::Watcher() : shared_(std::make_shared<Shared>()), fork_depth_(fork_depth()) {
  if (!shared_->signal) fail_errno("cannot make a watcher");
}

Watcher::~Watcher() {
  if (fork_depth_ != fork_depth()) {
    // Leaked, because a thread of the parent may have been changing it at the fork.
    new (std::nothrow) std::shared_ptr(shared_);
    return;
  }
  const std::lock_guard lock(shared_->mutex);
  shared_->stopping = true;
  for (Shared::Shard& shard : shared_->shards) {
    shard.groups.clear();
    Shared::wake(shard);
  }
}

int Watcher::fd() const { return shared_->signal.get(); }

uint64_t Watcher::add(std::unique_ptr<Watch> watch) {
  if (fork_depth_ != fork_depth()) fail(SHMT_INVALID_ARGUMENT, "the watcher is the parent process's");
  const std::lock_guard lock(shared_->mutex);
  const uint64_t number = ++shared_->last_number;
  const uint32_t seen = watch->arm();
  if (const auto status = watch->outcome()) {
    shared_->report(number, *status);
    return number;
  }

  Word* const word = &watch->word();
  auto& shards = shared_->shards;
  auto shard = std::ranges::find_if(shards, [&](const auto& each) { return each.groups.contains(word); });
  if (shard == shards.end())
    shard =
        std::ranges::find_if(shards, [](const auto& each) { return each.groups.size() < kWordsPerThread; });
  if (shard == shards.end()) {
    std::list<Shared::Shard> added(1);
    std::thread([shared = shared_, &served = added.front()] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      shared->serve(served);
    }).detach();
    shard = added.begin();
    shards.splice(shards.end(), added);
  }
  const auto [group, is_new] = shard->groups.try_emplace(word);
  group->second.watches.emplace(number, std::move(watch));
  shared_->places[number] = {&*shard, word};
  if (is_new) {
    group->second.seen = seen;
    Shared::wake(*shard);
  }
  return number;
}

void Watcher::cancel(uint64_t number) {
  if (fork_depth_ != fork_depth()) return;
  const std::lock_guard lock(shared_->mutex);
  const auto place = shared_->places.extract(number);
  if (!place) return;
  const auto [shard, word] = place.mapped();
  auto& watches = shard->groups.at(word).watches;
  watches.erase(number);
  if (!watches.empty()) return;
  shard->groups.erase(word);
  Shared::wake(*shard);  // so that it stops sleeping on this word, where it could use up a consumer's wake
}

std::optional<shmt_event> Watcher::next_event() {
  if (fork_depth_ != fork_depth()) return std::nullopt;
  const std::lock_guard lock(shared_->mutex);
  if (shared_->events.empty()) return std::nullopt;
  const shmt_event event = shared_->events.front();
  shared_->events.pop_front();
  eventfd_t count = 0;
  if (shared_->events.empty()) eventfd_read(fd(), &count);
  return event;
}

}  // namespace shmt
