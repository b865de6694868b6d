// Preloaded into a gateway. The first connection that takes only part of a write breaks just before the next
// write, when poll() has already called it sound.
#include <dlfcn.h>
#include <sys/socket.h>

#include <atomic>
#include <span>

namespace {

std::atomic<bool> has_broken_one = false;
thread_local int unfinished_socket = -1;

ssize_t write_or_break(int socket, size_t bytes, const auto& write) {
  if (socket == unfinished_socket && !has_broken_one.exchange(true)) shutdown(socket, SHUT_WR);
  const ssize_t written = write();
  if (written > 0 && static_cast<size_t>(written) < bytes) unfinished_socket = socket;
  return written;
}

}  // namespace

extern "C" {

ssize_t send(int fd, const void* buf, size_t n, int flags) {
  static auto* const original = reinterpret_cast<decltype(send)*>(dlsym(RTLD_NEXT, "send"));
  return write_or_break(fd, n, [&] { return original(fd, buf, n, flags); });
}

ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  static auto* const original = reinterpret_cast<decltype(sendmsg)*>(dlsym(RTLD_NEXT, "sendmsg"));
  size_t bytes = 0;
  for (const iovec& part : std::span(message->msg_iov, message->msg_iovlen)) bytes += part.iov_len;
  return write_or_break(fd, bytes, [&] { return original(fd, message, flags); });
}
}
