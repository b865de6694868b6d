#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "tests/store/failure.hpp"
#include "tests/support/small_store.hpp"
#include "tests/support/traces.hpp"

using namespace shmt;

namespace {

constexpr uint64_t kObjectBytes = 64 * kKiB;

struct Cache : SmallStore {
  explicit Cache(uint64_t capacity, Eviction policy = Eviction::kAuto)
      : SmallStore(capacity, {.entries = 1 << 15, .record_units = 1 << 21, .wake_words = 4, .aborts = 4},
                   policy) {}

  uint64_t add(const std::string& key, uint64_t bytes, bool evictable = true, std::string meta = {}) {
    ReserveRequest wanted = request(key, bytes);
    wanted.object.evictable = evictable;
    wanted.object.contents.meta = std::move(meta);
    return put(client, wanted);
  }

  // Reads the key, or else makes it. True for a hit.
  bool use(const std::string& key, uint64_t bytes) {
    const auto id = store->sealed_id(key);
    const uint64_t read = id ? *id : add(key, bytes);  // whoever asks for a result leases it
    read_at_time(read, now += id ? 1 : miss_ns);
    return id.has_value();
  }
  bool operator()(uint64_t key) { return use(std::to_string(key), kObjectBytes); }

  uint64_t miss_ns = 1;
  HandClient client{*store};
  std::mt19937 random{1};
};

// The share of hits in each epoch over keys that start with `name`.
std::vector<double> hit_rates(Cache& cache, const std::string& name, const std::vector<uint64_t>& sizes,
                              bool shuffled, int epochs) {
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<double> rates;
  for (int epoch = 0; epoch < epochs; ++epoch) {
    if (shuffled) std::ranges::shuffle(order, cache.random);
    const auto hits =
        std::ranges::count_if(order, [&](size_t i) { return cache.use(text("{}/{}", name, i), sizes[i]); });
    rates.push_back(static_cast<double>(hits) / static_cast<double>(sizes.size()));
  }
  return rates;
}

// From `least` to `most` bytes each.
std::vector<uint64_t> sizes_adding_up_to(double total, uint64_t least, uint64_t most, std::mt19937& random) {
  std::vector<uint64_t> sizes;
  for (; total > 0; total -= static_cast<double>(sizes.back()))
    sizes.push_back(least + random() % (most - least + 1));
  return sizes;
}

}  // namespace

TEST_CASE("a write evicts at most twice its size, plus one object") {
  for (const uint64_t largest : {4 * kKiB, 300 * kKiB, 3 * kMiB}) {
    Cache cache(32 * kMiB);
    std::vector<uint64_t> ids;
    while (cache.count(Counter::kEvictions) == 0)
      ids.push_back(cache.add(std::to_string(ids.size()), largest / 4 + cache.random() % (largest * 3 / 4)));
    for (int write = 0; write < 40; ++write) {
      for (size_t i = 0; i < 200; ++i) cache.read_at_time(ids[cache.random() % ids.size()], ++cache.now);
      const uint64_t bytes = round_up(1 + cache.random() % (uint64_t{256} << (write % 16)), kTensorAlignment);
      const uint64_t before = cache.count(Counter::kReservedBytes);
      const uint64_t id = cache.add("write", bytes, write % 3 == 0);
      CAPTURE(largest);
      CAPTURE(bytes);
      CHECK(before + bytes - cache.count(Counter::kReservedBytes) <= 2 * bytes + largest);
      cache.store->end(id, cache.client.sender());
      for (const uint64_t evictions = cache.count(Counter::kEvictions);
           cache.count(Counter::kEvictions) == evictions;)
        ids.push_back(
            cache.add(std::to_string(ids.size()), largest / 4 + cache.random() % (largest * 3 / 4)));
    }
  }
}

TEST_CASE("small objects that stay do not hold all the pool's pages") {
  Cache cache(64 * kMiB);
  int cached = 0;
  SUBCASE("in an empty pool") {}
  SUBCASE("in a full cache whose order is shuffled") {
    const auto sizes = sizes_adding_up_to(80.0 * kMiB, 100 * kKiB, 600 * kKiB, cache.random);
    hit_rates(cache, "old", sizes, true, 2);
  }
  for (int stayer = 0; stayer < 120; ++stayer) {  // 12 MiB in all
    cache.add(text("stayer/{}", stayer), 100 * kKiB, false);
    for (int i = 0; i < 3; ++i)
      cache.add(text("cached/{}", cached++), 100 * kKiB + cache.random() % (500 * kKiB));
  }
  CHECK(status_of([&] { cache.add("large", 40 * kMiB); }) == SHMT_OK);
}

TEST_CASE("a lack of record space evicts only if that makes the room, and only what makes it") {
  Cache cache(64 * kMiB);
  const auto meta = [](size_t bytes) { return text(R"({{"m": "{}"}})", std::string(bytes - 9, 'x')); };
  for (int i = 0; i < 15; ++i) cache.add(text("fixed/{}", i), 1, false, meta(kMiB));
  for (int i = 0; i < 30; ++i) cache.add(text("cached/{}", i), kMiB, true, meta(10 * kKiB));

  CHECK(status_of([&] { cache.add("more", 1, false, meta(kMiB)); }) == SHMT_FULL);
  CHECK(cache.count(Counter::kEvictions) == 0);
  cache.add("more", 1, false, meta(800 * kKiB));
  CHECK(cache.count(Counter::kEvictions) == 8);  // 720 KiB were free
}

TEST_CASE("a dataset hits 85% of what the capacity allows, from its second epoch on") {
  Eviction policy = Eviction::kAuto;
  uint64_t miss_ns = 1;
  SUBCASE("by default") {}
  SUBCASE("if hits make later epochs much shorter") { miss_ns = 100; }
  SUBCASE("under epochs") { policy = Eviction::kEpochs; }
  for (const double times_capacity : {1.1, 2.0, 4.0}) {
    for (const bool shuffled : {false, true}) {
      for (const uint64_t least : {256 * kKiB, 32 * kKiB}) {
        Cache cache(48 * kMiB, policy);
        cache.miss_ns = miss_ns;
        const auto sizes =
            sizes_adding_up_to(times_capacity * 48 * kMiB, least, 512 * kKiB - least, cache.random);
        const auto rates = hit_rates(cache, "clip", sizes, shuffled, 6);
        CAPTURE(times_capacity);
        CAPTURE(shuffled);
        CAPTURE(least);
        CHECK(*std::min_element(rates.begin() + 1, rates.end()) >= 0.85 / times_capacity);
      }
    }
  }
}

TEST_CASE(
    "under epochs a new dataset displaces one that is no longer read; under LRU a larger one never hits") {
  const std::vector<uint64_t> sizes(256, 256 * kKiB);
  {
    Cache cache(32 * kMiB, Eviction::kEpochs);
    hit_rates(cache, "first", sizes, false, 2);
    CHECK(hit_rates(cache, "second", sizes, false, 5).back() >= 0.85 / 2);
  }
  Cache cache(32 * kMiB, Eviction::kLru);
  CHECK(hit_rates(cache, "first", sizes, false, 3).back() == 0);
}

TEST_CASE("serving hits 97% of what LRU would") {
  Cache cache(256 * kObjectBytes);
  traces::Trace trace;
  SUBCASE("Zipf") { trace = traces::zipf(1280, 0.9, 10'000, 10'000, cache.random); }
  SUBCASE("Zipf that drifts") { trace = traces::zipf(1280, 0.9, 10'000, 2000, cache.random); }
  SUBCASE("chat") { trace = traces::chat({.sessions = 50}, 10'000, cache.random); }
  SUBCASE("regular chat") { trace = traces::chat({.sessions = 50, .spread = 0.3}, 10'000, cache.random); }
  SUBCASE("chat about known items") {
    trace = traces::chat({.sessions = 50, .catalogue = 768}, 10'000, cache.random);
  }
  SUBCASE("chat after epochs") {
    hit_rates(cache, "clip", std::vector(512, kObjectBytes), true, 3);
    trace = traces::chat({.sessions = 50}, 10'000, cache.random);
  }
  CHECK(traces::hit_rate(trace, cache) >= 0.97 * traces::lru_hit_rate(trace, 256));
}

TEST_CASE("each dataset takes the cache over in its first epoch") {
  for (const bool shuffled : {false, true}) {
    Cache cache(256 * kObjectBytes);
    traces::hit_rate(traces::chat({.sessions = 50}, 3000, cache.random), cache);
    for (const char* name : {"first", "second", "first"}) {
      CAPTURE(shuffled);
      CHECK(hit_rates(cache, name, std::vector(512, kObjectBytes), shuffled, 4)[1] >= 0.85 / 2);
    }
    CHECK(hit_rates(cache, "small", std::vector(200, kObjectBytes), shuffled, 2)[1] == 1);
  }
}

TEST_CASE("epochs hit again after a pause and after a restart") {
  Cache cache(256 * kObjectBytes);
  const std::vector sizes(512, kObjectBytes);
  hit_rates(cache, "clip", sizes, true, 3);
  cache.now += 3600 * kSecond;
  CHECK(hit_rates(cache, "clip", sizes, true, 1)[0] >= 0.85 / 2);
  cache.start(256 * kObjectBytes);
  CHECK(hit_rates(cache, "clip", sizes, true, 2)[1] >= 0.85 / 2);
}

TEST_CASE("a sample may have several results, and a batch one that never repeats") {
  for (const bool repeats : {true, false}) {
    Cache cache(256 * kObjectBytes);
    const size_t samples = repeats ? 128 : 512;  // twice the capacity
    double rate = 0;
    for (int epoch = 0, calls = 0; epoch < (repeats ? 2 : 8); ++epoch) {
      rate = traces::hit_rate(traces::epoch(0, samples, true, cache.random), [&](uint64_t key) {
        const bool is_hit = cache(key);
        const bool is_call_hit = repeats ? cache.use(text("call/{}", key), 3 * kObjectBytes)
                                         : cache.use(text("call/{}", calls++), kObjectBytes);
        return repeats ? is_call_hit : is_hit;
      });
    }
    CAPTURE(repeats);
    CHECK(rate >= (repeats ? 0.85 : 0.7) / 2);  // an eighth of the cache is left to new keys
  }
}

TEST_CASE("what is put for another program during epochs stays until it is read") {
  Cache cache(256 * kObjectBytes);
  hit_rates(cache, "clip", std::vector(512, kObjectBytes), false, 3);
  for (int step = 0; step < 1024; ++step) {
    cache.use(text("clip/{}", step % 512), kObjectBytes);
    cache.add(text("hand-off/{}", step), kObjectBytes);
    if (step >= 24) REQUIRE(cache.store->sealed_id(text("hand-off/{}", step - 24)));
  }
}
