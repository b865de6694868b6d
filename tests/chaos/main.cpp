// chaos SEED KILLS RESTARTS: kills and stops clients, workers and the daemon at random. It passes if nobody
// sees a wrong byte, nothing hangs, and all memory comes back.
#include <sys/mman.h>
#include <sys/prctl.h>

#include <fstream>
#include <iostream>
#include <random>

#include "tests/chaos/actor.hpp"
#include "tests/support/test_daemon.hpp"

namespace shmt {
namespace {

class Chaos {
 public:
  explicit Chaos(uint64_t seed) : random_(seed) {
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    const auto client = daemon_.client();
    for (size_t clip = 0; clip < kClips; ++clip)
      board_.feature_hashes[clip] = hash_of(clip_features(client, clip));
    Mail::open(client);
    client.put("constant", {}, {.meta = R"({"seed":0})", .ttl = shmtensor::kForever});
    for (size_t index = 0; index < kActors; ++index) start_actor(index);
  }

  bool run(uint64_t kills, uint64_t restarts) {
    for (uint64_t events = 1; board_.faults == 0 && (kills_ < kills || restarts_ < restarts); ++events) {
      rest(15);
      const uint64_t event = random_() % 100;
      if (event < 8) {
        restart_daemon();
      } else if (event < 12) {
        kill_worker();
      } else if (event < 22) {
        pause(event < 15 ? daemon_.pid() : event < 17 ? some_worker() : actors_[random_() % kActors]);
      } else {
        const size_t index = random_() % kActors;
        kill_actor(index);
        start_actor(index);
      }
      reap_orphans();
      if (events % 50 == 0) expect_progress();
    }
    expect_progress();
    for (size_t index = 0; index < kActors; ++index) kill_actor(index);
    settle_accounts();
    expect_all_memory_back();
    reap_orphans();
    report();
    return board_.faults == 0;
  }

 private:
  void rest(uint64_t most_ms) {
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % (most_ms * 1000)));
  }

  void start_actor(size_t index) {
    actors_[index] = in_child([&, seed = random_()] {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      act(daemon_.socket(), seed, index, board_);
      return false;
    });
  }

  void kill_actor(size_t index) {
    kill(actors_[index], SIGKILL);
    if (const int status = wait_status(actors_[index]); status != SIGKILL) {
      board_.fault("a client ended by itself, with wait status " + std::to_string(status));
    }
    board_.errands.note_death(index);
    board_.mail.note_death(index);
    ++kills_;
  }

  // The forked readers of killed clients, and the workers of killed daemons, which get SIGKILL.
  void reap_orphans() {
    for (siginfo_t child{}; waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 && child.si_pid != 0;
         child = {}) {
      if (child.si_pid == daemon_.pid() || std::ranges::count(actors_, child.si_pid) > 0) return;
      if (const int status = wait_status(child.si_pid); status != SIGKILL) board_.check_reader(status);
    }
  }

  void settle_accounts() {
    const auto client = daemon_.client();
    client.stats();  // after this, no request of a dead client is carried out
    try {
      std::cout << board_.errands.settle(client) << '\n' << board_.mail.settle(Mail::open(client)) << '\n';
    } catch (const std::logic_error& wrong_account) {
      board_.fault(wrong_account.what());
    }
  }

  // Does not wait for the new one, so that the next kill can hit it while it recovers.
  void restart_daemon() {
    const int signal = random_() % 5 == 0 ? SIGTERM : SIGKILL;
    if (const int status = daemon_.stop(signal); status != 0 && status != signal) {
      board_.fault("the daemon ended by itself, with wait status " + std::to_string(status));
    }
    daemon_.launch();
    ++restarts_;
  }

  // 0 if the daemon has none just now.
  pid_t some_worker() const {
    const std::string daemon = std::to_string(daemon_.pid());
    pid_t worker = 0;
    std::ifstream("/proc/" + daemon + "/task/" + daemon + "/children") >> worker;
    return worker;
  }

  void kill_worker() {
    if (const pid_t worker = some_worker(); worker != 0 && kill(worker, SIGKILL) == 0) ++worker_kills_;
  }

  void pause(pid_t pid) {
    if (pid == 0) return;
    kill(pid, SIGSTOP);
    rest(40);
    kill(pid, SIGCONT);
    ++pauses_;
  }

  void expect_progress() {
    for (const auto& steps : board_.steps) {
      // After a fault the client may be dead, and the run has failed anyway.
      if (!eventually([&, before = steps.load()] { return steps > before + 3 || board_.faults != 0; }))
        board_.fault("a client hangs");
    }
  }

  void expect_all_memory_back() {
    const auto client = daemon_.client();
    const bool empty = eventually([&] {
      for (const std::string& key : client.list()) {
        try {
          client.remove(key);
        } catch (const shmtensor::NotFound&) {
          continue;  // it has just expired
        }
      }
      auto stats = client.stats();
      return stats["reserved_bytes"] + stats["objects"] + stats["drafts"] + stats["ended_objects"] +
                     stats["jobs_running"] + stats["space_waiters"] + stats["result_bytes"] ==
                 0 &&
             segments() == 6 + stats["clients"] && stats["clients"] == 1;
    });
    if (!empty) board_.fault("memory or segments are left over");
  }

  size_t segments() const {
    const std::string prefix =
        std::filesystem::read_symlink(daemon_.socket() + ".registry").replace_extension();
    size_t count = 0;
    for (const auto& file : std::filesystem::directory_iterator("/dev/shm")) {
      count += file.path().native().starts_with(prefix) ? 1 : 0;
    }
    return count;
  }

  void report() {
    if (std::min<uint64_t>({board_.takes, board_.features, board_.rows, board_.forks, board_.errands.taken(),
                            board_.waited, board_.refused, board_.given_up, board_.mail.acknowledged()}) == 0)
      board_.fault("some kind of work never ran");
    std::cout << kills_ << " client kills, " << worker_kills_ << " worker kills, " << restarts_
              << " daemon restarts, " << pauses_ << " stops; " << (board_.bytes_checked >> 20)
              << " MiB checked, " << board_.takes << " takes, " << board_.features << " features, "
              << board_.rows << " rows, " << board_.forks << " forks, " << board_.waited << " large puts, "
              << board_.refused << " refused as full, " << board_.given_up << " calls given up; "
              << board_.faults << " faults\n";
  }

  std::mt19937_64 random_;
  TestDaemon daemon_{"4M"};
  Scoreboard& board_ = *static_cast<Scoreboard*>(
      mmap(nullptr, sizeof(Scoreboard), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  std::array<pid_t, kActors> actors_{};
  uint64_t kills_ = 0, worker_kills_ = 0, restarts_ = 0, pauses_ = 0;
};

}  // namespace
}  // namespace shmt

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: chaos SEED KILLS RESTARTS\n";
    return 2;
  }
  return shmt::Chaos(std::stoull(argv[1])).run(std::stoull(argv[2]), std::stoull(argv[3])) ? 0 : 1;
}
