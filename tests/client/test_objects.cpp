#include <cstring>

#include "tests/client/connected.hpp"

using namespace shmt;
using namespace shmtensor;

TEST_CASE_FIXTURE(Connected, "bytes come back by copy and in place, at every size and placement") {
  for (const shmt_placement placement : {SHMT_POOL, SHMT_NAMED}) {
    for (const size_t words : {size_t{0}, size_t{1}, size_t{3072}, size_t{3073}, 3 * kMiBWords + 1}) {
      put_pattern(client, "a", words, words, {.placement = placement});
      const Tensor tensor = daemon.client().take("a")["x"];
      std::vector<int64_t> copy(words);
      tensor.copy_to(copy.data(), tensor.nbytes());
      CHECK(copy == pattern(words, words));
      CHECK(is_pattern(tensor.view<int64_t>(), words));
      CHECK(tensor.byte_shape() == Shape{static_cast<int64_t>(8 * words)});
      CHECK(reinterpret_cast<uintptr_t>(tensor.bytes().data()) % 256 == 0);
    }
  }
  CHECK(stat("reserved_bytes") == 0);
}

TEST_CASE("a copy that is larger than the cache is exact at any alignment") {
  const TestDaemon daemon("64M");
  const std::vector<int64_t> words = pattern(1, 33 * kMiBWords);
  for (const size_t skew : {0, 1, 47}) {
    const auto bytes = std::as_bytes(std::span(words)).subspan(skew, (size_t{32} << 20) + 5 * skew);
    daemon.client().put(
        "a", {{"x", SHMT_UINT8, {static_cast<int64_t>(bytes.size())}, bytes.data(), bytes.size()}});
    const Tensor tensor = daemon.client().take("a")["x"];
    CHECK(std::memcmp(tensor.bytes().data(), bytes.data(), bytes.size()) == 0);
    std::vector<char> copy(skew + 1 + bytes.size() + 1, '#');
    tensor.copy_to(&copy[skew + 1], bytes.size());
    CHECK(std::memcmp(&copy[skew + 1], bytes.data(), bytes.size()) == 0);
    CHECK(std::string{copy[skew], copy.back()} == "##");
  }
}

TEST_CASE_FIXTURE(Connected, "a view outlives its object, its client and the daemon") {
  put_pattern(client, "a", 1, kMiBWords);
  const Tensor tensor = daemon.client().get("a")["x"];
  client.remove("a");
  daemon.restart();
  overwrite_free_memory();
  CHECK(stat("ended_bytes") == 1 << 20);
  daemon.stop(SIGTERM);
  daemon.purge();
  CHECK(is_pattern(tensor.view<int64_t>(), 1));
}

TEST_CASE_FIXTURE(Connected, "a draft's memory is cut off from the object when it is sealed or aborted") {
  for (const shmt_placement placement : {SHMT_POOL, SHMT_NAMED}) {
    Draft draft = client.create("a", words_spec(1000), {.placement = placement});
    const auto values = draft["x"].view<int64_t>();
    std::ranges::copy(pattern(1, 1000), values.begin());
    CHECK_THROWS_AS(client.get("a"), NotFound);
    draft.seal();
    CHECK(is_pattern(values, 1));
    std::ranges::fill(values, 0);
    CHECK(is_pattern(client.take("a")["x"].view<int64_t>(), 1));
  }
}

TEST_CASE_FIXTURE(Connected, "a writer goes on through a restart, and its draft is not handed out") {
  Draft draft = client.create("a", words_spec(kMiBWords));
  std::ranges::copy(pattern(1, kMiBWords), draft["x"].view<int64_t>().begin());
  daemon.restart();
  overwrite_free_memory();
  draft.seal();
  CHECK(is_pattern(client.get("a")["x"].view<int64_t>(), 1));
}

TEST_CASE_FIXTURE(Connected, "remove_exactly spares a later object of the same key") {
  uint64_t first = 0, second = 0;
  put_pattern(client, "a", 1, 1, {.id = &first});
  client.remove("a");
  put_pattern(client, "a", 2, 1, {.id = &second});
  CHECK_THROWS_AS(client.remove_exactly("a", first), NotFound);
  client.remove_exactly("a", second);
  CHECK_FALSE(client.contains("a"));
}

TEST_CASE_FIXTURE(Connected, "a key with a NUL is refused, not cut short") {
  put_pattern(client, "a", 1, 1);
  CHECK_THROWS_AS(client.get(std::string("a\0b", 3)), InvalidArgument);
}

TEST_CASE_FIXTURE(Connected, "a client holds up to its limit of leases, and each one counts") {
  put_pattern(client, "a", 1, 1);
  put_pattern(client, "last", 2, 1);
  const Client holder = daemon.client();
  std::vector<Object> held;
  while (held.size() < 65535) held.push_back(holder.get("a"));
  const Object last = holder.get("last");
  CHECK_THROWS_AS(holder.get("a"), Full);
  client.remove("last");
  CHECK(stat("ended_objects") == 1);
}
