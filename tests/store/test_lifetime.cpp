#include <doctest/doctest.h>

#include "tests/store/failure.hpp"
#include "tests/support/small_store.hpp"

using namespace shmt;

TEST_CASE_FIXTURE(SmallStore, "an ended object hides its key at once and keeps its memory while leased") {
  HandClient writer(*store), reader(*store);
  const uint64_t id = put(writer, request("a", 1000));
  reader.hold(1, id);
  store->end(id, writer.sender());
  CHECK_FALSE(registry().find("a"));

  const uint64_t next = put(writer, request("a", 1000));
  store->sweep();
  CHECK(state(id) == State::kRetired);
  CHECK(registry().entry(next).offset != registry().entry(id).offset);
  CHECK(count(Counter::kEndedBytes) == 1024);

  SUBCASE("until the release") { reader.hold(1, 0); }
  SUBCASE("until the reader's death") { reader.die(); }
  store->sweep();
  CHECK(state(id) == State::kFree);
  CHECK(count(Counter::kReservedBytes) == 1024);
}

TEST_CASE_FIXTURE(SmallStore, "a reused entry has another id") {
  HandClient client(*store);
  const uint64_t first = put(client, request("a", 1));
  store->end(first, client.sender());
  const uint64_t second = put(client, request("a", 1));
  CHECK(slot_of(second) == slot_of(first));
  CHECK(status_of([&] { store->end(first, client.sender()); }) == SHMT_NOT_FOUND);
  CHECK(state(second) == State::kSealed);
}

TEST_CASE_FIXTURE(SmallStore, "the time to live runs from the seal, and touch sets it anew") {
  HandClient client(*store);
  ReserveRequest wanted = request("a", 1);
  wanted.object.ttl_ns = 10 * kSecond;
  const Sender sender = client.sender();
  const uint64_t id = draft(wanted, sender);
  const auto state_after = [&](uint64_t time) {
    now += time;
    store->sweep();
    return state(id);
  };
  CHECK(state_after(60 * kSecond) == State::kDraft);
  publish(id, sender);
  CHECK(state_after(9 * kSecond) == State::kSealed);
  store->touch({id, 5 * kSecond}, client.sender());
  CHECK(state_after(5 * kSecond - 1) == State::kSealed);
  SUBCASE("to run out") { CHECK(state_after(1) == State::kFree); }
  SUBCASE("or to none") {
    store->touch({id, 0}, client.sender());
    CHECK(state_after(1000 * kSecond) == State::kSealed);
  }
}

TEST_CASE_FIXTURE(SmallStore, "a draft ends with its writer, and is not reused while that could write") {
  HandClient writer(*store), other(*store);
  const Sender sender = writer.sender();
  const uint64_t id = draft(request("a", 1), sender);
  CHECK(status_of([&] { draft(request("a", 1), other.sender()); }) == SHMT_ALREADY_EXISTS);
  SUBCASE("removed") {
    store->end(id, other.sender());
    store->sweep();
    CHECK(state(id) == State::kAborted);
    CHECK(status_of([&] { publish(id, sender); }) == SHMT_ABORTED);
  }
  SUBCASE("dead") {
    writer.die();
    put(other, request("a", 1));
    CHECK(state(id) == State::kFree);
  }
  CHECK(count(Counter::kAborts) == 1);
}

TEST_CASE_FIXTURE(SmallStore, "a request whose reply was lost can be repeated, also to the next daemon") {
  HandClient writer(*store), taker(*store), loser(*store);
  Sender sender = writer.sender();
  const uint64_t id = draft(request("a", 1), sender);
  start();
  sender.repeated = true;
  CHECK(draft(request("a", 1), sender) == id);
  publish(id, sender);

  const Sender winner = taker.sender();
  taker.hold(1, id);
  store->end(id, winner);
  start();
  CHECK(status_of([&] { store->end(id, winner); }) == SHMT_OK);
  CHECK(status_of([&] { store->end(id, loser.sender()); }) == SHMT_NOT_FOUND);
  CHECK(status_of([&] { publish(id, sender); }) == SHMT_OK);
  CHECK(draft(request("a", 1), sender) == id);  // and not a second object for a second taker
  CHECK(count(Counter::kObjects) + count(Counter::kDrafts) == 0);
}

TEST_CASE_FIXTURE(SmallStore, "a request that its sender has given up is not carried out") {
  HandClient client(*store);
  const uint64_t id = put(client, request("a", 1));
  const Sender sender = client.sender();
  client.hold(0, 0);
  CHECK(status_of([&] { store->end(id, sender); }) == SHMT_ABORTED);
  CHECK(state(id) == State::kSealed);
}

TEST_CASE_FIXTURE(SmallStore, "a stream that ended while the daemon was away is sealed, not aborted") {
  HandClient writer(*store);
  ReserveRequest wanted = request("s", 10);
  wanted.object.kind = Kind::kStream;
  const Sender sender = writer.sender();
  const uint64_t id = draft(wanted, sender);
  publish(id, sender);
  const uint64_t progress = 3 | StreamControl::kEnded;
  write_at(instance->pool(), {reinterpret_cast<const char*>(&progress), sizeof progress},
           registry().entry(id).offset);
  SUBCASE("with its writer dead") { writer.die(); }
  SUBCASE("with its writer alive") {}
  start();
  CHECK(state(id) == State::kSealed);
  CHECK(registry().entry(id).rows == 3);
}

TEST_CASE_FIXTURE(SmallStore,
                  "a stream obeys its key's rule, and its waiters wait for the stream that replaces it") {
  HandClient plain(*store), first(*store), second(*store);
  const auto open_stream = [&](HandClient& writer) {
    ReserveRequest wanted = request("k", 10, KeyRule::kMayReplace);
    wanted.object.kind = Kind::kStream;
    const Sender sender = writer.sender();
    const uint64_t id = draft(wanted, sender);
    publish(id, sender, KeyRule::kMayReplace);
    return id;
  };
  const Sender sender = plain.sender();
  const uint64_t refused = draft(request("k", 1), sender), replaced = open_stream(first);
  CHECK(status_of([&] { publish(refused, sender); }) == SHMT_ALREADY_EXISTS);
  const uint64_t last = open_stream(second);
  CHECK(state(replaced) == State::kAborted);
  CHECK(registry().header().abort_count == 0);
  store->end(last, first.sender());
  CHECK(registry().header().abort_count == 1);
  CHECK(status_of([&] { publish(refused, sender); }) == SHMT_ABORTED);
}

TEST_CASE_FIXTURE(SmallStore, "a client cannot publish by a rule that is not for its key") {
  HandClient client(*store);
  for (const auto& [key, rule] : {std::pair{"@audio/1", KeyRule::kDaemons},
                                  {"k", KeyRule::kDaemons},
                                  {"@audio/1", KeyRule::kMayReplace},
                                  {"@audio/1", KeyRule::kPrivate},
                                  {"@remote/1", KeyRule::kMustBeFree}}) {
    const ReserveRequest wanted = request(key, 1, rule);
    CHECK(status_of([&] { put(client, wanted); }) == SHMT_PERMISSION_DENIED);
  }
  const Sender sender = client.sender();
  const uint64_t copy = draft(request("@remote/1", 1, KeyRule::kPrivate), sender);
  CHECK(status_of([&] { publish(copy, sender, KeyRule::kDaemons); }) == SHMT_PERMISSION_DENIED);
  CHECK(count(Counter::kObjects) == 0);
}
