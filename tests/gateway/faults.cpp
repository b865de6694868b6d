// Preloaded into a gateway. It breaks TCP connections just before a read or a write, when poll() has already
// called them sound: one call in FAULTS_ONE_IN, or without that, the first to follow a partial write.
#include <sys/socket.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <random>
#include <span>

#include "tests/support/interposing.hpp"

namespace {

thread_local int unfinished_socket = -1;

bool is_time_to_break(bool follows_partial_write) {
  static const char* const one_in = std::getenv("FAULTS_ONE_IN");
  static std::atomic<bool> has_broken_one = false;
  if (one_in == nullptr) return follows_partial_write && !has_broken_one.exchange(true);
  static std::mutex mutex;
  static std::mt19937 chance;
  const std::lock_guard lock(mutex);
  return chance() % std::strtoul(one_in, nullptr, 10) == 0;
}

void break_if_due(int socket, bool follows_partial_write) {
  int family = 0;
  socklen_t size = sizeof family;
  getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &size);
  if (family != AF_INET || !is_time_to_break(follows_partial_write)) return;
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  if (connect(socket, &nowhere, sizeof nowhere) != 0) std::abort();  // it resets both ends
}

ssize_t write_or_break(int socket, size_t bytes, const auto& write) {
  break_if_due(socket, socket == unfinished_socket);
  const ssize_t written = write();
  if (written > 0 && static_cast<size_t>(written) < bytes) unfinished_socket = socket;
  return written;
}

}  // namespace

extern "C" {

ssize_t send(int fd, const void* buf, size_t n, int flags) {
  return write_or_break(fd, n, [&] { return original<decltype(send)>("send")(fd, buf, n, flags); });
}

ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  size_t bytes = 0;
  for (const iovec& part : std::span(message->msg_iov, message->msg_iovlen)) bytes += part.iov_len;
  return write_or_break(fd, bytes,
                        [&] { return original<decltype(sendmsg)>("sendmsg")(fd, message, flags); });
}

ssize_t recv(int fd, void* buf, size_t n, int flags) {
  break_if_due(fd, false);
  return original<decltype(recv)>("recv")(fd, buf, n, flags);
}
}
