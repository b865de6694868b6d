#include <doctest/doctest.h>

#include <list>

#include "tests/store/failure.hpp"
#include "tests/support/small_store.hpp"

using namespace shmt;

namespace {

// A pool of 16 MiB, whose requests go through the admission queue.
struct Queue : SmallStore {
  struct Put {
    explicit Put(Store& store) : client(store) {}

    HandClient client;
    uint64_t id = 0;
    std::string refusal;
  };

  Queue() : SmallStore(16 * kMiB) {}

  Put& ask(uint64_t mib, uint64_t timeout_ns = kForever, bool waits_while_room_comes = false) {
    Put& asked = puts.emplace_back(*store);
    const Sender sender = asked.client.sender();
    const ReserveRequest wanted = request(std::to_string(puts.size()), mib * kMiB);
    const auto attempt = [this, &asked, sender, wanted](Turn turn) {
      asked.id = reserve(wanted, sender, turn);
      publish(asked.id, sender);
      asked.client.hold(0, 0);
    };
    const auto refuse = [&asked](const std::exception_ptr& failure) {
      asked.refusal = failure_of([&] { std::rethrow_exception(failure); }).what();
    };
    ++now;
    store->admission().submit(
        {puts.size(), kHostBudget, now + timeout_ns, waits_while_room_comes, attempt, refuse});
    return asked;
  }

  std::vector<Put*> fill(int objects) {
    std::vector<Put*> made(objects);
    for (Put*& each : made) each = &ask(2);
    return made;
  }

  void remove(Put& made) { store->end(made.id, made.client.sender()); }

  void pass(uint64_t milliseconds) {
    for (uint64_t passed = 0; passed < milliseconds; passed += 10) {
      now += 10 * kMillisecond;
      store->admission().retry();
    }
  }

  std::list<Put> puts;
};

}  // namespace

TEST_CASE_FIXTURE(Queue, "a large waiter gathers the room that comes free, and small ones follow it") {
  const auto old = fill(8);
  Put& large = ask(8);
  std::vector<Put*> small;
  for (int i = 0; i < 4; ++i) {
    CHECK(large.id == 0);
    remove(*old[i]);
    small.push_back(&ask(2));
    pass(900);
  }
  CHECK(large.id != 0);
  CHECK(count(Counter::kSpaceWaiters) == 4);
  remove(*old[4]);
  pass(10);
  CHECK(small[0]->id != 0);
  CHECK(small[1]->id == 0);
}

TEST_CASE_FIXTURE(Queue, "a waiter for which no room is coming blocks nobody") {
  fill(6);
  Put& hopeless = ask(8);
  for (int i = 0; i < 20; ++i) {
    Put& small = ask(2, 0);
    REQUIRE(small.id != 0);
    pass(300);
    remove(small);
    pass(300);
  }
  CHECK(hopeless.id == 0);
}

TEST_CASE_FIXTURE(Queue, "a consumer that puts before it removes loses a second, and ever more seldom") {
  auto backlog = fill(6);
  ask(14);
  int delays = 0;
  for (size_t i = 0; i < 40; ++i) {
    backlog.push_back(&ask(2, 0));
    if (backlog.back()->id == 0) {
      ++delays;
      pass(1010);
    }
    REQUIRE(backlog.back()->id != 0);
    remove(*backlog[i]);
    pass(200);
  }
  CHECK(delays >= 1);
  CHECK(delays <= 3);
}

TEST_CASE_FIXTURE(Queue, "a waiter behind a hopeless one still gets its turn") {
  const auto old = fill(8);
  ask(16);
  Put& large = ask(6);
  for (int i = 0; i < 3; ++i) {
    remove(*old[i]);
    ask(2);
    pass(500);
  }
  pass(600);
  CHECK(large.id != 0);
}

TEST_CASE_FIXTURE(Queue, "a put with no timeout is told who has the room") {
  const auto old = fill(8);
  ask(12);
  remove(*old[0]);
  Put& hasty = ask(2, 0);
  CHECK(ask(4, 0).refusal.find("2.0 MiB free") != std::string::npos);
  pass(500);
  remove(*old[1]);
  pass(600);
  CHECK(hasty.refusal.find("an earlier request is gathering") != std::string::npos);
}

TEST_CASE_FIXTURE(Queue,
                  "one that waits while room comes outlasts its deadline, but not a second without any") {
  const auto old = fill(8);
  Put& patient = ask(12, kSecond, true);
  for (int i = 0; i < 4; ++i) {
    remove(*old[i]);
    pass(800);
  }
  CHECK(patient.refusal.empty());
  pass(300);
  CHECK(patient.refusal.starts_with("cannot reserve 12.0 MiB"));
  CHECK(count(Counter::kSpaceWaiters) == 0);
}

TEST_CASE_FIXTURE(Queue, "a waiter that is cancelled holds nothing back") {
  const auto old = fill(8);
  Put& large = ask(8);
  remove(*old[0]);
  Put& small = ask(2);
  store->admission().cancel(9);
  pass(10);
  CHECK(small.id != 0);
  CHECK(large.id == 0);
}
