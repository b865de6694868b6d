#include <doctest/doctest.h>

#include "tests/support/small_store.hpp"

using namespace shmt;

namespace {

struct WithWriters : SmallStore {
  uint64_t put_as(uint64_t writer, const std::string& key, uint64_t bytes = 1024) {
    locks[writer] = open_segment(instance->names().writers(), Access::kRead);
    lock_byte(locks[writer].get(), writer);
    ReserveRequest wanted = request(key, bytes);
    wanted.object.follows_writer = true;
    wanted.object.writer = writer;
    HandClient client(*store);
    return put(client, wanted);
  }
  void pass(uint64_t time) {
    now += time;
    store->sweep();
  }
  bool is_evictable(uint64_t id) {
    return state(id) == State::kSealed && registry().entry(id).evictable != 0;
  }

  std::map<uint64_t, UniqueFd> locks;
};

}  // namespace

TEST_CASE_FIXTURE(WithWriters, "an object with no ttl becomes evictable ten minutes after its writer's end") {
  const uint64_t first = put_as(1, "a"), second = put_as(1, "b"), others = put_as(kMaxWriter, "c");
  pass(100 * kOrphanTime);
  CHECK(count(Counter::kEvictableBytes) == 0);

  locks.erase(1);
  pass(0);
  pass(kOrphanTime - 1);
  SUBCASE("with one daemon") {}
  SUBCASE("across a restart") { start(); }
  CHECK(count(Counter::kEvictableBytes) == 0);
  pass(1);
  CHECK((is_evictable(first) && is_evictable(second)));

  pass(100 * kOrphanTime);
  CHECK(count(Counter::kObjects) == 3);
  CHECK_FALSE(is_evictable(others));
}

TEST_CASE_FIXTURE(WithWriters, "a touch frees an object from its writer") {
  const uint64_t id = put_as(7, "a");
  locks.clear();
  pass(0);
  SUBCASE("before the deadline") {}
  SUBCASE("after it") { pass(kOrphanTime); }
  HandClient client(*store);
  store->touch({id, 0}, client.sender());
  pass(0);
  pass(2 * kOrphanTime);
  CHECK(state(id) == State::kSealed);
  CHECK_FALSE(is_evictable(id));

  store->touch({id, kSecond}, client.sender());
  pass(kSecond);
  CHECK(state(id) == State::kFree);
}

TEST_CASE_FIXTURE(WithWriters, "a tied object ends half a minute after the process that tied it last") {
  const uint64_t other = put_as(1, "of the first"), id = put_as(2, "a");
  const auto tie_to = [&](uint64_t writer) {
    HandClient client(*store);
    store->tie({id, writer}, client.sender());
  };
  tie_to(2);
  locks.erase(2);
  pass(0);
  pass(kTiedTime - 1);
  tie_to(1);
  pass(100 * kOrphanTime);
  CHECK(count(Counter::kEvictableBytes) == 0);

  locks.erase(1);
  pass(0);
  pass(kTiedTime - 1);
  SUBCASE("with one daemon") {}
  SUBCASE("across a restart") { start(); }
  CHECK(state(id) == State::kSealed);
  pass(1);
  CHECK(state(id) == State::kFree);
  CHECK(state(other) == State::kSealed);
}

TEST_CASE_FIXTURE(WithWriters, "objects with no ttl are idle once they have gone unread for ten minutes") {
  const uint64_t oldest = put_as(9, "oldest", 1024), read = put_as(2, "read", 2048);
  HandClient client(*store);
  put(client, request("meant to stay", 4096));
  pass(kIdleTime - kSecond);
  CHECK(count(Counter::kIdleBytes) == 0);
  read_at_time(read, now);
  pass(kSecond);
  CHECK(count(Counter::kIdleBytes) == 1024);
  CHECK(store->dependents().describe_oldest(kHostBudget).ends_with("\"oldest\", put 600 s ago"));
  pass(kIdleTime);
  CHECK(count(Counter::kIdleBytes) == 3072);

  store->end(oldest, client.sender());
  store->end(read, client.sender());
  pass(kSecond);
  CHECK(count(Counter::kIdleBytes) == 0);
  CHECK(store->dependents().describe_oldest(kHostBudget).empty());
}
