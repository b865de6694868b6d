#include <atomic>
#include <future>

#include "tests/client/connected.hpp"

using namespace shmt;
using namespace shmtensor;

namespace {

void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::future<void>> threads(count);
  for (int i = 0; i < count; ++i) threads[i] = std::async(std::launch::async, body, i);
  for (auto& thread : threads) thread.get();
}

}  // namespace

TEST_CASE_FIXTURE(Connected, "many threads share one client while the daemon restarts") {
  std::atomic<int> wrong = 0, done = 0, restarts = 0;
  const pid_t first_daemon = daemon.pid();
  on_threads(9, [&](int thread) {
    if (thread == 8) {
      for (; restarts < 3 && eventually([&] { return done > 300 * (restarts + 1); }); ++restarts)
        daemon.restart();
      return;
    }
    // They go on until the last restart is over, so that each falls among their calls.
    for (int i = 0, after = 0; after < 20; ++i, ++done) {
      after += restarts == 3 ? 1 : 0;
      const std::string key = std::to_string(thread) + "/" + std::to_string(i);
      put_pattern(client, key, thread * 1000 + i, 1 + i % 150 * 100, {.timeout = 60});
      const Object object = client.get(key);
      client.remove(key);
      if (!is_pattern(object["x"].view<int64_t>(), thread * 1000 + i)) ++wrong;
    }
  });
  CHECK(restarts == 3);
  CHECK(daemon.pid() != first_daemon);
  CHECK(wrong == 0);
  CHECK(stat("reserved_bytes") == 0);
}

TEST_CASE_FIXTURE(Connected, "of all who take an object, one wins") {
  constexpr int kObjects = 200;
  for (int i = 0; i < kObjects; ++i) put_pattern(client, std::to_string(i), i, 10);
  std::array<std::atomic<int>, kObjects> winners{};
  on_threads(6, [&](int) {
    for (int i = 0; i < kObjects; ++i) {
      try {
        if (is_pattern(client.take(std::to_string(i))["x"].view<int64_t>(), i)) ++winners[i];
      } catch (const NotFound&) {
        continue;
      }
    }
  });
  CHECK(std::count(winners.begin(), winners.end(), 1) == kObjects);
}

TEST_CASE_FIXTURE(Connected, "a key that comes and goes never shows another key's bytes") {
  std::atomic<int> wrong = 0, seen = 0, writers = 2;
  on_threads(4, [&](int thread) {
    const std::string key = std::to_string(thread % 2);
    for (int i = 0; thread < 2 && (i < 1000 || seen < 100); ++i) {
      put_pattern(client, key, thread, 100, {.timeout = 60});
      client.remove(key);
    }
    if (thread < 2) --writers;
    while (thread >= 2 && writers > 0) {
      try {
        const Object object = client.get(key, 0.001);
        std::this_thread::yield();
        ++(is_pattern(object["x"].view<int64_t>(), thread % 2) ? seen : wrong);
      } catch (const Timeout&) {
        continue;
      }
    }
  });
  CHECK(wrong == 0);
}

TEST_CASE_FIXTURE(Connected, "a put waits for a release that nobody reports") {
  put_pattern(client, "old", 1, 6 * kMiBWords);
  std::optional<Object> held = client.take("old");
  CHECK_THROWS_AS(put_pattern(client, "new", 2, 6 * kMiBWords, {.timeout = 0.02}), Full);
  auto put =
      std::async(std::launch::async, [&] { put_pattern(client, "new", 2, 6 * kMiBWords, {.timeout = 60}); });
  CHECK(eventually([&] { return stat("space_waiters") == 1; }));
  held.reset();
  put.get();
  CHECK(is_pattern(client.get("new")["x"].view<int64_t>(), 2));
}
