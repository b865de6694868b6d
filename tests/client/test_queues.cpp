#include <poll.h>

#include <shmtensor/watcher.hpp>
#include <thread>

#include "tests/client/connected.hpp"

using namespace shmt;
using namespace shmtensor;

namespace {

void send_pattern(const Queue& queue, uint64_t seed, size_t words) {
  const auto values = pattern(seed, words);
  queue.put(words_spec(words, values.data()), {.meta = "{\"seed\":" + std::to_string(seed) + "}"});
}

shmt_event await_event(const Watcher& watcher) {
  pollfd readable{watcher.fd(), POLLIN, 0};
  REQUIRE(poll(&readable, 1, 60'000) == 1);
  return watcher.next().value();
}

}  // namespace

TEST_CASE_FIXTURE(Connected, "threads share a queue, and each message is acknowledged once") {
  constexpr uint64_t kEach = 1000;
  const Queue queue = client.queue("jobs", {.capacity = 64 << 10});
  std::array<std::atomic<int>, 2 * kEach> right{};
  {
    std::vector<std::jthread> threads;
    for (const uint64_t first : {uint64_t{0}, kEach}) {
      threads.emplace_back([&, first] {
        for (uint64_t seed = first; seed < first + kEach; ++seed) send_pattern(queue, seed, seed);
      });
      threads.emplace_back([&] {
        for (uint64_t count = 0; count < kEach; ++count) {
          const Message message = queue.get(60);
          const uint64_t seed = std::stoull(std::string(message.meta().substr(8)));
          right.at(seed) += is_pattern(message.tensor(0).view<int64_t>(), seed) ? 1 : 2;
          message.ack();
        }
      });
    }
  }
  CHECK(std::count(right.begin(), right.end(), 1) == right.size());
  CHECK(queue.stats().depth == 0);
}

TEST_CASE_FIXTURE(Connected, "a message's mistakes are errors") {
  const Queue queue = client.queue("jobs", {.capacity = 4096, .max_deliveries = 2});
  CHECK_THROWS_AS(queue.put({}, {.meta = "[1]"}), InvalidArgument);
  CHECK_THROWS_AS(queue.put({}, {.nesting = "{"}), InvalidArgument);
  CHECK_THROWS_AS(queue.get(0), Timeout);

  send_pattern(queue, 1, 9);
  const Message first = queue.get();
  first.give_back();
  const Message second = queue.get();
  CHECK_THROWS_AS(first.ack(), Aborted);
  first.give_back();
  CHECK(queue.stats().claimed == 1);
  second.ack();
  second.ack();
  CHECK(queue.stats().dropped == 0);

  put_pattern(client, "object", 1, 1);
  shmt_object* object = nullptr;
  REQUIRE(shmt_get(client.handle(), "object", 0, &object) == SHMT_OK);
  CHECK(shmt_message_ack(object) == SHMT_INVALID_ARGUMENT);
  shmt_object_release(object);
}

TEST_CASE_FIXTURE(Connected, "a watcher tells of keys, aborts, messages and room") {
  const Watcher watcher;
  const Queue queue = client.queue("jobs", {.capacity = 4096});
  const uint64_t key = watcher.watch_key(client, "key"), failed = watcher.watch_key(client, "failed");
  const uint64_t message = watcher.watch_messages(queue), room = watcher.watch_room(queue);
  watcher.cancel(watcher.watch_key(client, "key"));
  CHECK_FALSE(watcher.next());

  put_pattern(client, "key", 1, 1);
  CHECK(await_event(watcher).watch == key);
  client.fail("failed", "why");
  const shmt_event abort = await_event(watcher);
  CHECK(abort.watch == failed);
  CHECK(abort.status == SHMT_ABORTED);
  send_pattern(queue, 1, 1);
  CHECK(await_event(watcher).watch == message);
  queue.get().ack();
  CHECK(await_event(watcher).watch == room);
  CHECK_FALSE(watcher.next());
}
