// A get beside a socket round trip, gets among many objects, and recovery.
#include <sys/socket.h>

#include <random>

#include "bench/samples.hpp"
#include "tests/support/pattern.hpp"
#include "tests/support/test_daemon.hpp"

namespace shmt {
namespace {

constexpr int kRounds = 15;

std::string key_of(size_t index) { return "req/" + std::to_string(index); }

// The mean of one get and release, over a run of them in random order among `distinct` objects of `count`.
double time_gets(const shmtensor::Client& client, size_t count, size_t distinct) {
  static std::mt19937_64 random(1);
  std::vector<std::pair<std::string, int64_t>> wanted(50'000);
  for (auto& [key, word] : wanted) {
    const size_t index = random() % distinct * (count / distinct);
    key = key_of(index);
    word = pattern_word(index, 0);
  }
  const double seconds = seconds_of([&] {
    for (const auto& [key, word] : wanted) {
      if (client.get(key).tensor(0).view<int64_t>()[0] != word) throw std::runtime_error("wrong bytes");
    }
  });
  return seconds / static_cast<double>(wanted.size());
}

double time_round_trips() {
  constexpr int kTrips = 3000;
  std::array<int, 2> ends{};
  socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  char byte = 0;
  const pid_t echo = in_child([&] {
    close(ends[0]);
    while (read(ends[1], &byte, 1) == 1 && write(ends[1], &byte, 1) == 1) continue;
    return true;
  });
  const double seconds = seconds_of([&] {
    for (int trip = 0; trip < kTrips; ++trip) {
      if (write(ends[0], &byte, 1) != 1 || read(ends[0], &byte, 1) != 1) throw std::runtime_error("no echo");
    }
  });
  for (const int end : ends) close(end);
  wait_status(echo);
  return seconds / kTrips;
}

void run() {
  TestDaemon few("16M"), many("1G");
  const auto few_client = few.client(), many_client = many.client();
  const auto fill = [](const shmtensor::Client& client, size_t first, size_t end) {
    for (size_t i = first; i < end; ++i)
      put_pattern(client, key_of(i), i, 8, {.ttl = 3600, .evictable = true});
  };
  fill(few_client, 0, 1000);
  fill(many_client, 0, 100'000);
  for (int round = 0; round < 5; ++round) {
    many.stop(SIGKILL);
    print_samples("recovery", std::array{seconds_of([&] { many.start(); })});
  }
  if (many_client.stats().at("objects") != 100'000) throw std::runtime_error("objects were lost");
  fill(many_client, 100'000, 1'000'000);

  for (int round = 0; round < kRounds; ++round) {
    print_samples("round-trip", std::array{time_round_trips()});
    print_samples("get-few", std::array{time_gets(few_client, 1000, 1000)});
    print_samples("get-few-cached", std::array{time_gets(few_client, 1000, 20)});
    print_samples("get-many-cached", std::array{time_gets(many_client, 1'000'000, 20)});
    print_samples("get-many", std::array{time_gets(many_client, 1'000'000, 1'000'000)});
  }
}

}  // namespace
}  // namespace shmt

int main() { shmt::run(); }
