#include "workers/worker_process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/wire/frame.hpp"
#include "workers/job.hpp"

namespace shmt {

std::string sibling_program(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
}

void die_with_parent() {
  // A parent that died before this line has closed the channel, which ends the child as well.
  prctl(PR_SET_PDEATHSIG, SIGKILL);
}

WorkerProcess::WorkerProcess(const std::vector<std::string>& command) {
  auto [ours, theirs] = socket_pair();
  channel_ = std::move(ours);

  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, theirs.get(), kWorkerChannelFd);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // A session of its own keeps a terminal's Ctrl-C from it: its parent decides when it ends.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);

  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(),
                         [](auto& word) { return const_cast<char*>(word.c_str()); });
  const int error = posix_spawn(&pid_, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) fail(SHMT_UNAVAILABLE, "cannot start {}: {}", quote(command[0]), std::strerror(error));
}

WorkerProcess::~WorkerProcess() {
  if (pid_ == 0) return;
  kill();
  // One that is stuck in the kernel is left to init.
  pollfd hangup{channel(), POLLRDHUP, 0};
  if (poll(&hangup, 1, 1000) > 0) reap();
}

uint64_t WorkerProcess::private_bytes() const {
  uint64_t total = 0, resident = 0, shared = 0;
  std::ifstream(text("/proc/{}/statm", pid_)) >> total >> resident >> shared;
  return (resident - std::min(shared, resident)) * static_cast<uint64_t>(getpagesize());
}

void WorkerProcess::kill() const {
  if (pid_ != 0) ::kill(pid_, SIGKILL);
}

ProcessEnd WorkerProcess::reap() {
  kill();  // it may live on without the channel; one that is dying keeps its exit status
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(std::exchange(pid_, 0), &status, 0));
  return {status};
}

bool ProcessEnd::is_crash() const {
  constexpr int kCannotLoad = 127;  // the dynamic loader's
  constexpr std::array kFaults{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
  if (WIFSIGNALED(status)) return std::ranges::count(kFaults, WTERMSIG(status)) > 0;
  return WEXITSTATUS(status) != kCannotLoad;
}

std::string ProcessEnd::description() const {
  if (WIFSIGNALED(status)) return text("signal {}, {}", WTERMSIG(status), strsignal(WTERMSIG(status)));
  return text("exit status {}", WEXITSTATUS(status));
}

}  // namespace shmt
