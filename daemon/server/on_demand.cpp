#include "daemon/server/on_demand.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>

namespace shmt {
namespace {

// Whoever reads a pipe of the starter's would otherwise wait for the daemon's end.
void close_inherited_files() {
  std::vector<int> inherited;
  for (const auto& link : std::filesystem::directory_iterator("/proc/self/fd"))
    inherited.push_back(std::stoi(link.path().filename()));
  for (const int fd : inherited) {
    if (fd > STDERR_FILENO) close(fd);
  }
}

void point_to_nothing(int fd) {
  const int nothing = open("/dev/null", O_RDWR);
  if (nothing == fd) return;
  dup2(nothing, fd);
  close(nothing);
}

}  // namespace

Detachment::Detachment() {
  close_inherited_files();
  point_to_nothing(STDIN_FILENO);
  point_to_nothing(STDOUT_FILENO);
  auto [from_child, to_parent] = socket_pair();
  const pid_t child = fork();
  if (child < 0) fail_errno("cannot go into the background");
  if (child > 0) {
    to_parent.reset();
    char word = 0;
    _exit(TEMP_FAILURE_RETRY(read(from_child.get(), &word, 1)) == 1 ? 0 : 1);
  }
  to_parent_ = std::move(to_parent);
  setsid();
  umask(077);
  unsetenv("NOTIFY_SOCKET");  // it is the starter's, whose service this is not
}

void Detachment::ready() {
  std::filesystem::current_path("/");  // so that the starter's folder can be unmounted
  point_to_nothing(STDERR_FILENO);
  send(to_parent_.get(), "!", 1, MSG_NOSIGNAL);
  to_parent_.reset();
}

IdleWatch::IdleWatch(EventLoop& loop, const Store& store, Service& service, uint64_t linger_ns,
                     EventSource::Callback idle)
    : store_(store), service_(service), linger_ns_(linger_ns), idle_(std::move(idle)), timer_(loop, [this] {
        look();
      }) {
  timer_.fire_by(now_ns());
}

void IdleWatch::look() {
  const uint64_t now = now_ns(), next_look = now + std::min(linger_ns_, kSecond);
  // A client may stay until the next look, and another may come and go between two.
  const bool is_needed = store_.has_clients() || service_.keepers().any_alive();
  needed_until_ns_ = std::max(is_needed ? next_look : needed_until_ns_, service_.last_attach_ns());
  if (now >= needed_until_ns_ + linger_ns_ && !store_.holds_kept_objects()) return idle_();
  timer_.fire_by(next_look);
}

}  // namespace shmt
