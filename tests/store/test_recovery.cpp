// What the next daemon makes of state that its predecessor left half changed.
#include <doctest/doctest.h>

#include <random>

#include "tests/store/failure.hpp"
#include "tests/support/small_store.hpp"

using namespace shmt;

namespace {

struct Restarted : SmallStore {
  size_t indexed() {
    size_t cells = 0;
    for (uint32_t group = 0; group < registry().index.size(); ++group) {
      for (const auto& cell : registry().index[group].cells) cells += cell != 0 ? 1 : 0;
    }
    return cells;
  }

  // Keys that all fall on one group of the index, and so overflow it.
  std::vector<std::string> colliding_keys(size_t count) {
    std::vector<std::string> keys;
    for (int i = 0; keys.size() < count; ++i) {
      if (registry().hash(std::to_string(i)) % registry().index.size() == 7)
        keys.push_back(std::to_string(i));
    }
    return keys;
  }

  std::string registry_bytes() {
    std::string bytes(kGeometry.bytes(), '\0');
    read_at(open_segment(names.registry(), Access::kRead).get(), std::as_writable_bytes(std::span(bytes)), 0);
    return bytes;
  }

  HandClient client{*store};
  SegmentNames names = instance->names();
};

}  // namespace

TEST_CASE_FIXTURE(Restarted,
                  "every object, draft and lease is adopted, and none of their memory is handed out") {
  HandClient writer(*store);
  const uint64_t sealed = put(client, request("sealed", 2 * kMiB));
  const uint64_t ended = put(client, request("ended", 2 * kMiB));
  const uint64_t unsealed = draft(request("draft", 2 * kMiB), writer.sender());
  client.hold(1, ended);
  store->end(ended, client.sender());
  start();
  CHECK(state(sealed) == State::kSealed);
  CHECK(state(ended) == State::kRetired);
  CHECK(state(unsealed) == State::kDraft);
  CHECK(registry().entry(put(client, request("new", 2 * kMiB))).offset == 6 * kMiB);
  CHECK(status_of([&] { put(client, request("more", 1)); }) == SHMT_FULL);
}

TEST_CASE_FIXTURE(Restarted, "the index agrees with a plain set through overflows and restarts") {
  const auto keys = colliding_keys(50);
  std::mt19937 random(2);
  std::map<std::string, uint64_t> live;
  for (int step = 0; step < 1500; ++step) {
    const std::string& key = keys[random() % keys.size()];
    if (const auto held = live.extract(key)) {
      store->end(held.mapped(), client.sender());
    } else {
      live[key] = put(client, request(key, 0));
    }
    if (step % 300 == 299) start();
    for (const std::string& other : keys) {
      REQUIRE(registry().live_id(other).value_or(0) == (live.contains(other) ? live[other] : 0));
    }
  }
  for (const auto& [key, id] : live) store->end(id, client.sender());
  for (uint32_t group = 0; group < registry().index.size(); ++group)
    CHECK(registry().index[group].overflow == 0);
}

TEST_CASE_FIXTURE(Restarted, "a change that was cut between two stores is finished") {
  const uint64_t id = put(client, request("a", 1));
  Entry& entry = registry().entry(id);
  IndexGroup& group = registry().index.wrapped(entry.key_hash);
  SUBCASE("an entry that is not in the index yet") {
    group.cells[0] = 0;
    ++group.overflow;
    start();
    CHECK(registry().live_id("a") == id);
    CHECK(registry().index.wrapped(registry().hash("a")).overflow == 0);
  }
  SUBCASE("a retired entry that is still in the index") {
    entry.tag = Tag::of(id, State::kRetired);
    start();
    CHECK(indexed() == 0);
    CHECK(count(Counter::kReservedBytes) == 0);
  }
  SUBCASE("a taker that was noted but never won") {
    const Sender taker = client.sender();
    client.hold(1, id);
    entry.ender_ticket = taker.ticket;
    entry.expires_ns = now;
    start();
    CHECK(status_of([&] { store->end(id, taker); }) == SHMT_NOT_FOUND);
  }
}

TEST_CASE_FIXTURE(Restarted, "segments of a freed named object are deleted, and a lost name is restored") {
  ReserveRequest named = request("gone", 100);
  named.place.placement = Placement::kNamed;
  const uint64_t gone = put(client, named);
  store->end(gone, client.sender());  // the unlinking is queued, and never runs
  backing.forget();
  named.object.key = "kept";
  const uint64_t id = put(client, named);
  remove_segment(names.tensor(id, 0));
  start();
  CHECK(store->named_segments().reconcile());
  auto left = list_segments(names.tensors());
  std::ranges::sort(left);
  CHECK(left == std::vector{names.tensor(id, 0), names.kept_tensor(id, 0)});
}

TEST_CASE_FIXTURE(Restarted, "what cannot be adopted is refused, and not a byte of it changes") {
  put(client, request("a", 3 * kMiB));
  const uint64_t id = put(client, request("b", kMiB));
  uint64_t capacity = 8 * kMiB;
  shmt_status expected = SHMT_UNSUPPORTED;
  SUBCASE("a newer layout") { registry().header().layout_version = kLayoutVersion + 1; }
  SUBCASE("a feature that it needs") { registry().header().required_features = 1; }
  SUBCASE("objects that overlap") { registry().entry(id).offset = 0; }
  SUBCASE("an unknown placement") { registry().entry(id).placement = Placement{4}; }
  SUBCASE("a record outside its table") { registry().entry(id).record = UINT64_MAX; }
  SUBCASE("a smaller capacity") {
    capacity = 3 * kMiB;
    expected = SHMT_FULL;
  }
  const std::string before = registry_bytes();
  CHECK(status_of([&] { start(capacity); }) == expected);
  CHECK((registry_bytes() == before));
  CHECK(file_size(open_segment(names.pool(), Access::kRead).get()) > 0);
}

TEST_CASE_FIXTURE(Restarted, "an optional feature or an entry of an unknown kind is carried along") {
  const uint64_t id = put(client, request("a", 1));
  registry().header().optional_features = 1;
  registry().entry(id).kind = Kind{9};
  start();
  CHECK(state(id) == State::kSealed);
  store->end(id, client.sender());
  CHECK(count(Counter::kReservedBytes) == 0);
}

TEST_CASE_FIXTURE(Restarted, "an object in a device pool that was shared by descriptor is dropped") {
  const uint64_t lost = put(client, request("lost", 1)), kept = put(client, request("kept", 1));
  registry().entry(lost).placement = Placement{3};
  start();
  CHECK(state(lost) == State::kFree);
  CHECK(state(kept) == State::kSealed);
  CHECK(count(Counter::kReservedBytes) == kTensorAlignment);
}

TEST_CASE_FIXTURE(Restarted, "a client from before the restart that counts no leases keeps its views") {
  HandClient old(*store);
  write_word(old.attachment.to_map.get(), 0, offsetof(LeaseTableHeader, counted_in));
  start();
  ReserveRequest cached = request("cached", 8 * kMiB);
  cached.object.evictable = true;
  const uint64_t id = put(client, cached);
  write_word(old.attachment.to_map.get(), id, lease_table_bytes(5));
  SUBCASE("from eviction") {}
  SUBCASE("after a remove") { store->end(id, client.sender()); }
  CHECK(status_of([&] { put(client, request("next", 8 * kMiB)); }) == SHMT_FULL);
  old.die();
  CHECK(status_of([&] { put(client, request("next", 8 * kMiB)); }) == SHMT_OK);
}

TEST_CASE_FIXTURE(Restarted, "an instance that was half made or half purged is replaced") {
  SUBCASE("made") { registry().header().magic = 0; }
  SUBCASE("purged") { registry().header().dead = 1; }
  start();
  CHECK_FALSE(instance->adopted());
  CHECK(list_segments(names.prefix).empty());
}
