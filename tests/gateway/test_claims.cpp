// The daemon's part in a take between nodes, where real processes cannot be stopped precisely enough.
#include <doctest/doctest.h>

#include "tests/support/small_store.hpp"

using namespace shmt;

TEST_CASE_FIXTURE(SmallStore, "a claim ends with its object's time, also after a restart") {
  HandClient client(*store);
  ReserveRequest wanted = request("k", 1000);
  wanted.object.ttl_ns = kSecond;
  const uint64_t id = put(client, wanted);
  store->claim({id, 7}, client.sender());
  start();
  CHECK(registry().entry(id).claimant() == claimant_of(7));
  CHECK_FALSE(registry().live_id("k"));
  now += 2 * kSecond;
  store->sweep();
  CHECK(count(Counter::kReservedBytes) == 0);
}

TEST_CASE_FIXTURE(SmallStore, "only the node that has claimed an object ends it") {
  HandClient client(*store);
  const uint64_t id = put(client, request("k", 1000));
  CHECK_THROWS_AS(store->claim({id, 7, true}, client.sender()), Error);
  CHECK_THROWS_AS(store->claim({id, 7}, client.sender(12345)), Error);
  store->claim({id, 7}, client.sender());
  store->claim({id, 7}, client.sender());
  CHECK_THROWS_AS(store->claim({id, 8}, client.sender()), Error);
  CHECK_THROWS_AS(store->claim({id, 8, true}, client.sender()), Error);
  CHECK_THROWS_AS(store->end(id, client.sender()), Error);
  CHECK(state(id) == State::kSealed);
  store->claim({id, 7, true}, client.sender());
  CHECK_FALSE(is_live(state(id)));
}

TEST_CASE_FIXTURE(SmallStore, "a put that is repeated after its object was claimed makes no second one") {
  HandClient writer(*store), gateway(*store);
  Sender sender = writer.sender();
  const uint64_t id = draft(request("k", 1000), sender);
  publish(id, sender);
  start();
  store->claim({id, 7}, gateway.sender());
  sender.repeated = true;
  CHECK(reserve(request("k", 1000), sender) == id);
}

TEST_CASE_FIXTURE(SmallStore,
                  "of the takers on one node the first to publish delivers, and leaves a receipt") {
  HandClient first(*store), second(*store), late(*store);
  const std::string key = std::string(kReceiptPrefix) + "1-2";
  const ReserveRequest copy = request(key, 1000, KeyRule::kReceipt);
  const Sender winner = first.sender(), loser = second.sender();
  const uint64_t lost = draft(copy, loser), won = draft(copy, winner);
  publish(won, winner, KeyRule::kReceipt);
  CHECK(state(won) == State::kRetired);
  CHECK_THROWS_AS(draft(copy, late.sender()), Error);

  const uint64_t receipt = registry().published_id(key).value_or(won);
  CHECK(registry().entry(receipt).bytes == 0);
  store->end(receipt, late.sender(12345));
  CHECK_THROWS_AS(publish(lost, loser, KeyRule::kReceipt), Error);
}
