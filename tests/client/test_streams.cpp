#include <future>

#include "tests/client/connected.hpp"

using namespace shmt;
using namespace shmtensor;

namespace {

constexpr size_t kRowWords = 64;
constexpr size_t kRowBytes = kRowWords * sizeof(int64_t);

// How many rows came, or -1 if one was wrong.
int64_t follow_to_end(Follower follower) {
  size_t words = 0;
  while (const auto rows = follower.next(60)) {
    if (!is_pattern(rows->view<int64_t>(), 1, words)) return -1;
    words += rows->view<int64_t>().size();
  }
  return static_cast<int64_t>(words / kRowWords);
}

}  // namespace

TEST_CASE_FIXTURE(Connected, "sleeping, polling and late followers get every row, through a restart") {
  constexpr int64_t kRows = 2000;
  const auto values = pattern(1, kRows * kRowWords);
  std::vector<std::future<int64_t>> followers;
  const auto join = [&](bool poll) {
    followers.push_back(
        std::async(std::launch::async, [&, poll] { return follow_to_end(client.follow("s", 60, poll)); }));
  };
  join(false);
  join(true);
  Stream stream = client.create_stream("s", {kRowWords}, SHMT_INT64, kRows + 5);
  for (int64_t row = 0; row < kRows; ++row) {
    if (row == 500) daemon.stop(SIGKILL);
    if (row == 700) join(false);
    if (row == 1000) daemon.start();
    if (row % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    stream.append(&values[row * kRowWords], kRowBytes);
  }
  CHECK_THROWS_AS(client.get("s"), NotFound);
  stream.end();
  join(false);
  for (auto& follower : followers) CHECK(follower.get() == kRows);
  CHECK(client.get("s")["rows"].shape()[0] == kRows);
}

TEST_CASE_FIXTURE(Connected, "a stream refuses part of a row and rows past its end, and goes on") {
  const auto values = pattern(1, 3 * kRowWords);
  Stream stream = client.create_stream("s", {kRowWords}, SHMT_INT64, 2);
  Follower follower = client.follow("s");
  CHECK_THROWS_AS(stream.append(values.data(), kRowBytes - 8), InvalidArgument);
  CHECK_THROWS_AS(stream.append(values.data(), 3 * kRowBytes), Full);
  CHECK_THROWS_AS(follower.next(0.01), Timeout);
  stream.append(values.data(), 2 * kRowBytes);
  stream.end();
  CHECK_THROWS_AS(stream.append(values.data(), kRowBytes), InvalidArgument);
  CHECK(follow_to_end(std::move(follower)) == 2);
}

TEST_CASE_FIXTURE(Connected, "a stream in reused memory starts empty") {
  put_pattern(client, "old", 1, 1000);
  client.remove("old");
  CHECK(stat("reserved_bytes") == 0);
  client.create_stream("s", {kRowWords}, SHMT_INT64, 2).end();
  CHECK(follow_to_end(client.follow("s")) == 0);
}

TEST_CASE_FIXTURE(Connected, "removing an open stream aborts both ends") {
  Stream stream = client.create_stream("s", {kRowWords}, SHMT_INT64, 2);
  Follower follower = client.follow("s");
  client.remove("s");
  CHECK_THROWS_AS(stream.append(pattern(1, kRowWords).data(), kRowBytes), Aborted);
  CHECK_THROWS_AS(follower.next(), Aborted);
}

TEST_CASE_FIXTURE(Connected, "a killed writer's rows are delivered, and then Aborted") {
  const Gate appended;
  const pid_t writer = in_child([&] {
    Stream stream = client.create_stream("s", {kRowWords}, SHMT_INT64, 9);
    stream.append(pattern(1, 2 * kRowWords).data(), 2 * kRowBytes);
    return appended.open() && pause() == 0;
  });
  appended.pass();
  {
    Follower follower = client.follow("s");
    kill(writer, SIGKILL);
    wait_status(writer);
    CHECK(stat("aborts") == 1);
    CHECK(follower.next().value().shape()[0] == 2);
    CHECK_THROWS_AS(follower.next(), Aborted);
  }
  CHECK(stat("reserved_bytes") == 0);
}
