// Hands payloads from one process to another, in turns through shmtensor and through iceoryx, whose iox-roudi
// must be running.
#include <sys/mman.h>

#include <cstring>

#include "bench/link.hpp"
#include "bench/samples.hpp"
#include "tests/support/test_daemon.hpp"

namespace shmt {
namespace {

constexpr int kRounds = 7;
constexpr size_t kRowWords = 1024, kObjectWords = size_t{512} * 1024;

struct Case {
  std::string name;
  std::unique_ptr<Link> (*open)(const LinkSettings&);
  bool poll;
  size_t words, turns, pairs;
};

// In memory that the processes share.
struct Results {
  pthread_barrier_t together;
  std::array<double, 1 << 16> samples;
};

// Both ends check the first and the last word, which every turn changes.
void run_end(const Case& test, const LinkSettings& settings, Results& results, double* samples) {
  const auto link = test.open(settings);
  std::vector<int64_t> payload(settings.sender ? test.words : 0, 1);
  pthread_barrier_wait(&results.together);
  for (int64_t turn = 0; turn < static_cast<int64_t>(test.turns); ++turn) {
    if (settings.sender) {
      payload.front() = payload.back() = turn;
      samples[turn] = seconds_of([&] { link->send(payload); });
    } else {
      link->receive([&](Payload got) {
        if (got.size() != test.words || got.front() != turn || got.back() != turn) std::abort();
      });
    }
  }
  pthread_barrier_wait(&results.together);
}

void run_case(const Case& test, const std::string& socket, Results& results) {
  static int links = 0;
  pthread_barrierattr_t shared;
  pthread_barrierattr_init(&shared);
  pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
  pthread_barrier_init(&results.together, &shared, static_cast<unsigned>(2 * test.pairs));
  std::vector<pid_t> ends;
  for (size_t pair = 0; pair < test.pairs; ++pair) {
    const std::string name = "link" + std::to_string(links++);
    for (const bool sender : {true, false}) {
      ends.push_back(in_child([&]() -> bool {
        run_end(test, {socket, name, sender, test.poll, test.words, test.turns}, results,
                &results.samples[pair * test.turns]);
        std::exit(0);  // iceoryx signs off in its destructors
      }));
    }
  }
  for (const pid_t end : ends) {
    if (wait_status(end) != 0) throw std::runtime_error(test.name + " failed");
  }
  // The first tenth warms up.
  for (size_t pair = 0; pair < test.pairs; ++pair) {
    print_samples(test.name,
                  std::span(&results.samples[pair * test.turns], test.turns).subspan(test.turns / 10));
  }
}

void time_memcpy(const std::string& name, size_t words) {
  const std::vector<int64_t> from(words, 1);
  std::vector<int64_t> to(words);
  std::vector<double> samples(300);
  for (double& sample : samples) {
    sample = seconds_of([&] {
      std::memcpy(to.data(), from.data(), words * sizeof(int64_t));
      asm volatile("" : : "r"(to.data()) : "memory");
    });
  }
  print_samples(name, samples);
}

}  // namespace
}  // namespace shmt

int main() {
  using namespace shmt;
  const TestDaemon daemon("1G");
  auto& results = *static_cast<Results*>(
      mmap(nullptr, sizeof(Results), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (int round = 0; round < kRounds; ++round) {
    for (Case test : {Case{"row-polling", stream_link, true, kRowWords, 4096, 1},
                      Case{"row-sleeping", stream_link, false, kRowWords, 4096, 1},
                      Case{"row-crowd", stream_link, false, kRowWords, 1024, 16},
                      Case{"object", object_link, false, kObjectWords, 1000, 1},
                      Case{"object-crowd", object_link, false, kObjectWords, 60, 16}}) {
      run_case(test, daemon.socket(), results);
      if (test.open == object_link)
        run_case({test.name + "-queue", queue_link, false, test.words, test.turns, test.pairs},
                 daemon.socket(), results);
      test.name += "-iceoryx";
      test.open = iceoryx_link;
      run_case(test, daemon.socket(), results);
    }
    time_memcpy("object-memcpy", kObjectWords);
  }
}
