#include "libshm/base/scope_exit.hpp"
#include "tests/client/connected.hpp"

using namespace shmt;
using namespace shmtensor;

TEST_CASE_FIXTURE(Connected, "one caller computes a result, and the claim passes on if it dies") {
  const Gate has_claim;
  const pid_t first = in_child([&] {
    const auto found = client.cache_get("result");
    return std::holds_alternative<Draft>(found) && has_claim.open() && pause() == 0;
  });
  REQUIRE(has_claim.pass());
  CHECK_THROWS_AS(client.cache_get("result", 0), Timeout);
  kill(first, SIGKILL);
  wait_status(first);

  const auto claim = client.cache_get("result");
  REQUIRE(std::holds_alternative<Draft>(claim));
  const pid_t waiter = in_child(
      [&] { return is_pattern(std::get<Object>(client.cache_get("result"))["x"].view<int64_t>(), 1); });
  const std::vector<int64_t> words = pattern(1, 100);
  CHECK_THROWS_AS(client.cache_put("result", words_spec(100, words.data()), {.ttl = 5}), InvalidArgument);
  client.cache_put("result", words_spec(100, words.data()));
  CHECK(wait_status(waiter) == 0);
  CHECK(stat("evictable_bytes") == stat("sealed_bytes"));
}

TEST_CASE("a result comes back from the disk with its metadata and its nesting") {
  std::string folder = "/tmp/shmt-disk-XXXXXX";
  REQUIRE(mkdtemp(folder.data()) != nullptr);
  const ScopeExit remove([&] { std::filesystem::remove_all(folder); });
  const std::vector<std::string> flags{"--disk", folder, "--disk-capacity", "1G"};
  const PutOptions options{.meta = R"({"layer":3})", .nesting = R"({"value":["x"]})"};
  {
    TestDaemon first("8M", "1", flags);
    first.client().cache_put("result", words_spec(kMiBWords, pattern(2, kMiBWords).data()), options);
    first.client().cache_put("nothing", {}, {.meta = options.meta});
    first.stop(SIGTERM);  // which waits for the writes
  }
  const TestDaemon second("8M", "1", flags);
  const auto result = std::get<Object>(second.client().cache_get("result"));
  CHECK(is_pattern(result["x"].view<int64_t>(), 2));
  CHECK(result.meta() == options.meta);
  CHECK(result.nesting() == options.nesting);
  CHECK(std::get<Object>(second.client().cache_get("nothing")).meta() == options.meta);
  CHECK(std::holds_alternative<Draft>(second.client().cache_get("another")));
}
