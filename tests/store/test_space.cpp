#include <doctest/doctest.h>
#include <sys/stat.h>

#include <random>

#include "tests/store/failure.hpp"
#include "tests/support/small_store.hpp"

using namespace shmt;

namespace {

struct Space : SmallStore {
  uint64_t put_evictable(const std::string& key, uint64_t bytes) {
    ReserveRequest wanted = request(key, bytes);
    wanted.object.evictable = true;
    return put(client, wanted);
  }

  uint64_t pool_memory() {
    struct stat status {};
    fstat(instance->pool(), &status);
    return static_cast<uint64_t>(status.st_blocks) * 512;
  }

  HandClient client{*store};
};

}  // namespace

TEST_CASE("extents never overlap, and join up again") {
  constexpr uint64_t kSize = 500;
  std::mt19937 random(1);
  Extents extents(kSize);
  std::vector<bool> used(kSize);
  std::vector<std::pair<uint64_t, uint64_t>> taken;
  for (int step = 0; step < 5000 || !taken.empty(); ++step) {
    const uint64_t bytes = 1 + random() % 40;
    if (const auto offset = extents.find(bytes); step < 5000 && offset && random() % 5 < 3) {
      REQUIRE(extents.claim(*offset, bytes));
      REQUIRE_FALSE(extents.claim(*offset + bytes - 1, 1));
      for (uint64_t at = *offset; at < *offset + bytes; ++at) {
        REQUIRE_FALSE(used.at(at));
        used[at] = true;
      }
      taken.emplace_back(*offset, bytes);
    } else if (!taken.empty()) {
      std::swap(taken[random() % taken.size()], taken.back());
      extents.release(taken.back().first, taken.back().second);
      for (uint64_t at = 0; at < taken.back().second; ++at) used[taken.back().first + at] = false;
      taken.pop_back();
    }
  }
  CHECK(extents.claim(0, kSize));
}

TEST_CASE_FIXTURE(Space, "eviction takes the least recently used that is evictable and not leased") {
  const uint64_t fixed = put(client, request("fixed", 2 * kMiB));
  const uint64_t leased = put_evictable("leased", 2 * kMiB);
  const uint64_t read = put_evictable("read", 2 * kMiB);
  const uint64_t unread = put_evictable("unread", 2 * kMiB);
  client.hold(1, leased);
  read_at_time(read, ++now);
  put(client, request("new", 2 * kMiB));
  CHECK(state(unread) == State::kFree);
  for (const uint64_t id : {fixed, leased, read}) CHECK(state(id) == State::kSealed);
}

TEST_CASE_FIXTURE(Space, "nothing is evicted in vain, and Full says where the memory is") {
  const uint64_t cached = put_evictable("cached", kMiB);
  put(client, request("fixed", 3 * kMiB));
  const uint64_t ended = put(client, request("ended", 2 * kMiB));
  client.hold(1, ended);
  store->end(ended, client.sender());
  HandClient writer(*store);
  draft(request("draft", kMiB / 2), writer.sender());

  const Error full = failure_of([&] { put(client, request("big", 3 * kMiB)); });
  CHECK(full.status() == SHMT_FULL);
  CHECK(std::string(full.what())
            .starts_with("cannot reserve 3.0 MiB for \"big\": of 8.0 MiB, 4.0 MiB is sealed (1.0 MiB "
                         "evictable), 512.0 KiB in drafts, "
                         "2.0 MiB ended but still leased, and 1.5 MiB free"));
  CHECK(state(cached) == State::kSealed);
}

TEST_CASE_FIXTURE(Space, "nothing is evicted in vain when small objects hold every page") {
  std::vector<uint64_t> stayers, cached;
  for (int page = 0; page < 4; ++page) {
    stayers.push_back(put_evictable(text("stayer/{}", page), 256));
    store->keep(stayers.back());  // too late for it to be placed among other stayers
    cached.push_back(put_evictable(text("cached/{}", page), 2 * kMiB - 256));
  }
  ReserveRequest big = request("big", 5 * kMiB);
  for (const Placement placement : {Placement::kNamed, Placement::kPool}) {
    big.place.placement = placement;
    CHECK(status_of([&] { put(client, big); }) == SHMT_FULL);
    CHECK(count(Counter::kEvictions) == 0);
    CHECK(count(Counter::kReservedBytes) == 8 * kMiB);
    CHECK(pool_memory() == 8 * kMiB);
  }

  store->end(stayers[2], client.sender());
  put(client, request("big", 3 * kMiB));
  CHECK(count(Counter::kEvictions) == 2);
  CHECK(state(cached[3]) == State::kSealed);
}

TEST_CASE_FIXTURE(Space, "a draft that is given up stays charged until its pages have been backed") {
  const uint64_t id = reserve(request("a", 8 * kMiB), client.sender());
  CHECK_FALSE(store->reservations().prepare(id, [](const std::exception_ptr&) {}));
  CHECK(status_of([&] { reserve(request("b", 1), client.sender()); }) == SHMT_FULL);
  backing.run();
  CHECK(status_of([&] { put(client, request("b", 1)); }) == SHMT_OK);
}

TEST_CASE_FIXTURE(Space, "a result that was promised to a client is not evicted before it can lease it") {
  const uint64_t id = put_evictable("result", 8 * kMiB);
  HandClient asker(*store);
  store->shield(id, asker.attachment.number, asker.sender().ticket);
  CHECK(status_of([&] { put(client, request("next", 1)); }) == SHMT_FULL);
  asker.hold(0, 0);
  CHECK(status_of([&] { put(client, request("next", 1)); }) == SHMT_OK);
}

TEST_CASE_FIXTURE(Space, "stamps from the future do not stop eviction") {
  for (int i = 0; i < 4; ++i) read_at_time(put_evictable(std::to_string(i), 2 * kMiB), UINT64_MAX);
  put(client, request("new", 3 * kMiB));
  CHECK(count(Counter::kEvictions) == 2);
}

TEST_CASE_FIXTURE(Space, "a registry with no free entry evicts, or else says so") {
  put_evictable("cached", 1);
  for (uint32_t i = 0; i < kGeometry.entries; ++i) put(client, request(std::to_string(i), 1));
  CHECK_FALSE(registry().find("cached"));
  const Error full = failure_of([&] { put(client, request("more", 1)); });
  CHECK(std::string(full.what()).find("limit of 64 objects") != std::string::npos);
}

TEST_CASE_FIXTURE(Space, "free memory in pieces still serves one large object, within the capacity") {
  std::vector<uint64_t> ids(4);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = put(client, request(std::to_string(i), 2 * kMiB));
  store->end(ids[0], client.sender());
  store->end(ids[2], client.sender());
  put(client, request("large", 4 * kMiB));
  CHECK(pool_memory() == 8 * kMiB);
}

TEST_CASE_FIXTURE(Space, "pool pages are kept for reuse until a named object needs the memory") {
  const uint64_t id = put(client, request("pool", 8 * kMiB));
  store->end(id, client.sender());
  CHECK(pool_memory() == 8 * kMiB);
  ReserveRequest named = request("named", 5 * kMiB);
  named.place.placement = Placement::kNamed;
  put(client, named);
  CHECK(pool_memory() == 2 * kMiB);
  CHECK(status_of([&] { put(client, request("pool", 4 * kMiB)); }) == SHMT_FULL);
}

TEST_CASE_FIXTURE(Space,
                  "pages are backed ahead of demand, within the capacity, and what lies in others is kept") {
  constexpr uint64_t kPageForStayers = kHugePage;
  const auto back_ahead = [&](uint64_t bytes) {
    while (store->back_ahead(bytes, [](const std::exception_ptr&) {})) backing.run();
    return pool_memory();
  };
  const uint64_t id = put_evictable("kept", 2 * kMiB);
  const uint64_t offset = registry().entry(id).offset;
  write_at(instance->pool(), "kept", offset);
  start(32 * kMiB);
  CHECK(back_ahead(0) == 2 * kMiB);
  CHECK(back_ahead(4 * kMiB) == 6 * kMiB + kPageForStayers);
  CHECK(back_ahead(48 * kMiB) == 32 * kMiB + kPageForStayers);
  CHECK(count(Counter::kCommittedBytes) == pool_memory());
  std::string bytes(4, ' ');
  REQUIRE(pread(instance->pool(), bytes.data(), bytes.size(), static_cast<off_t>(offset)) == 4);
  CHECK(bytes == "kept");
  const bool needs_no_wait =
      store->reservations().prepare(reserve(request("first", 30 * kMiB), client.sender()), nullptr);
  CHECK(needs_no_wait);
}

TEST_CASE_FIXTURE(Space, "a page that is given back while it is backed ahead does not count as backed") {
  REQUIRE(store->back_ahead(8 * kMiB, [](const std::exception_ptr&) {}));  // the page for stayers
  backing.run();
  REQUIRE(store->back_ahead(8 * kMiB, [](const std::exception_ptr&) {}));
  ReserveRequest named = request("named", 8 * kMiB);
  named.place.placement = Placement::kNamed;
  const uint64_t id = put(client, named);
  store->end(id, client.sender());
  backing.run();
  CHECK(pool_memory() == kHugePage);
  CHECK_FALSE(store->reservations().prepare(reserve(request("a", 2 * kMiB), client.sender()),
                                            [](const std::exception_ptr&) {}));
}
