#include "libshm/session/find_daemon.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "libshm/base/scope_exit.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/names.hpp"
#include "libshm/format/segment.hpp"
#include "libshm/wire/frame.hpp"

namespace shmt {
namespace {

constexpr const char* kDaemonProgram = "shmtensord";
constexpr const char* kLingerSeconds = "60";

bool accepts_this_user(const std::string& path) {
  const sockaddr_un address = socket_address(path);
  const UniqueFd probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
         errno == EAGAIN;
}

bool has_on_demand_instance() {
  struct stat link {};
  return lstat(registry_link_path(on_demand_socket_path()).c_str(), &link) == 0 && link.st_uid == geteuid();
}

[[noreturn]] void fail_squatted(const std::string& path) {
  fail(SHMT_PERMISSION_DENIED,
       "{} belongs to another user (start shmtensord yourself, and set SHMTENSOR_SOCKET)", quote(path));
}

// The one that was installed with this library, else a name to look for on PATH.
std::string daemon_program() {
  Dl_info library{};
  if (dladdr(kDaemonProgram, &library) == 0) return kDaemonProgram;
  const std::filesystem::path folder = std::filesystem::path(library.dli_fname).parent_path();
  for (const char* programs : {"../bin", "../../bin"}) {
    const std::filesystem::path program = folder / programs / kDaemonProgram;
    if (program.is_absolute() && access(program.c_str(), X_OK) == 0) return program;
  }
  return kDaemonProgram;
}

struct Start {
  bool failed;  // as far as is known: the status is lost where SIGCHLD is ignored
  std::string said;
};

// Returns once the daemon has gone into the background, or has failed.
Start run_daemon(const std::string& socket) {
  const UniqueFd log(memfd_create("shmtensord", MFD_CLOEXEC));
  if (!log) fail_errno("cannot make a log for {}", kDaemonProgram);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, log.get(), STDERR_FILENO);
  // The caller's handling of signals must not become the daemon's.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);

  const std::string program = daemon_program();
  const std::array<const char*, 8> arguments{program.c_str(), "--socket",    socket.c_str(), "--on-demand",
                                             kLingerSeconds,  "--log-level", "warning",      nullptr};
  pid_t starter = 0;
  const int error = posix_spawnp(&starter, arguments[0], &files, &attributes,
                                 const_cast<char**>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) {
    unlink(claim_path(socket).c_str());
    fail(SHMT_UNAVAILABLE,
         "no daemon is running, and {} cannot be started: {} (install it, or set SHMTENSOR_SOCKET)",
         quote(program), std::strerror(error));
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(starter, &status, 0));

  std::string said(file_size(log.get()), '\0');
  read_at(log.get(), std::as_writable_bytes(std::span(said)), 0);
  return {status != 0, said};
}

}  // namespace

std::string client_socket_path(std::string_view given) {
  if (configured_socket_path(given) || has_on_demand_instance()) return connect_socket_path(given);
  std::error_code unreadable;
  const std::string usual = default_socket_path();
  return std::filesystem::exists(registry_link_path(usual), unreadable) ? usual : kServiceSocket;
}

std::string connect_socket_path(std::string_view given) {
  if (const auto configured = configured_socket_path(given)) return *configured;
  for (const std::string& path : {default_socket_path(), std::string(kServiceSocket)}) {
    if (accepts_this_user(path)) return path;
  }
  return on_demand_socket_path();
}

std::string on_demand_socket_path() {
  return segment_path(text("shmtensor-{}-{}-{}.sock", geteuid(), SHMT_VERSION, int{kProtocolVersion}));
}

void start_on_demand_daemon() {
  const std::string socket = on_demand_socket_path(), claim = claim_path(socket);
  const UniqueFd lock(open(claim.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
  if (!lock && errno != EACCES) fail_errno("cannot open {}", quote(claim));
  if (!lock || file_status(lock.get()).st_uid != geteuid()) fail_squatted(claim);

  // Starters take turns by flock, which is independent of the daemon's lock on the same file.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) return;
  const ScopeExit unlock([&] { flock(lock.get(), LOCK_UN); });  // a fork may have the descriptor too
  if (is_locked(lock.get()) || file_status(lock.get()).st_nlink == 0) return;

  const auto [failed, said] = run_daemon(socket);
  if (!failed && said.empty()) return;
  if (accepts_this_user(socket)) {
    std::fputs(said.c_str(), stderr);
    return;
  }
  const std::string lines = said.substr(0, said.rfind('\n'));
  fail(SHMT_UNAVAILABLE, "no daemon is running, and one could not be started: {}",
       lines.empty() ? "it ended without a word" : lines.substr(lines.rfind('\n') + 1));
}

void check_on_demand_peer(int connection) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid != geteuid())
    fail_squatted(on_demand_socket_path());
}

}  // namespace shmt
