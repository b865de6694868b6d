// A real shmtensord, for tests and benchmarks written in C++.
#pragma once

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <shmtensor/client.hpp>
#include <thread>

namespace shmt {

// Whether the condition comes true within a time that only a hang would pass.
inline bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

inline int wait_status(pid_t pid) {
  int status = -1;
  waitpid(pid, &status, 0);
  return status;
}

// Runs `body` in a forked child, which exits with 0 if that returns true.
inline pid_t in_child(const std::function<bool()>& body) {
  const pid_t pid = fork();
  if (pid != 0) return pid;
  try {
    _exit(body() ? 0 : 1);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "child %d: %s\n", getpid(), error.what());
    _exit(2);
  }
}

class TestDaemon {
 public:
  explicit TestDaemon(std::string capacity = "64M", std::string workers = "2",
                      std::vector<std::string> flags = {})
      : capacity_(std::move(capacity)), workers_(std::move(workers)), flags_(std::move(flags)) {
    std::string folder = "/tmp/shmt-test-XXXXXX";
    socket_ = std::string(mkdtemp(folder.data())) + "/daemon.sock";
    start();
  }
  TestDaemon(const TestDaemon&) = delete;
  TestDaemon& operator=(const TestDaemon&) = delete;
  ~TestDaemon() {
    if (pid_ != 0) stop(SIGKILL);
    purge();
    std::filesystem::remove_all(std::filesystem::path(socket_).parent_path());
  }

  const std::string& socket() const { return socket_; }
  pid_t pid() const { return pid_; }
  shmtensor::Client client() const { return shmtensor::Client(socket_); }

  // Does not wait for it to serve.
  void launch() {
    pid_ = spawn({"--capacity", capacity_, "--workers", workers_, "--stop-with", std::to_string(getpid())});
  }

  void start() {
    launch();
    const bool serves = eventually([&] {
      try {
        return !client().socket().empty();
      } catch (const shmtensor::Unavailable&) {
        return false;
      }
    });
    if (!serves) throw std::runtime_error("the daemon did not start");
  }

  // Returns its wait status.
  int stop(int signal) {
    kill(pid_, signal);
    return wait_status(std::exchange(pid_, 0));
  }

  void restart(int signal = SIGKILL) {
    stop(signal);
    start();
  }

  int purge() const { return wait_status(spawn({"--purge"})); }

 private:
  pid_t spawn(std::vector<std::string> words) const {
    words.insert(words.begin(),
                 {std::filesystem::read_symlink("/proc/self/exe").replace_filename("shmtensord"), "--socket",
                  socket_, "--log-level", "error"});
    words.insert(words.end(), flags_.begin(), flags_.end());
    std::vector<char*> arguments(words.size() + 1);
    for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
    pid_t pid = 0;
    if (posix_spawn(&pid, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0) {
      throw std::runtime_error("cannot run " + words[0]);
    }
    return pid;
  }

  std::string capacity_, workers_, socket_;
  std::vector<std::string> flags_;
  pid_t pid_ = 0;
};

}  // namespace shmt
