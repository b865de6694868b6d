#include "libshm/wire/frame.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include <poll.h>
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

// Room for as many as the kernel passes at once. It would close the rest on this thread, and a close can
// block.
constexpr size_t kKernelMaxFds = 253;

template <size_t kFds>
struct alignas(cmsghdr) Control {
  char bytes[CMSG_SPACE(kFds * sizeof(int))];
};

}  // namespace

ssize_t send_some(int socket, std::string_view bytes, std::span<const int> fds) {
  iovec data{const_cast<char*>(bytes.data()), bytes.size()};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  Control<kMaxFrameFds> control{};
  if (!fds.empty()) {
    message.msg_control = control.bytes;
    message.msg_controllen = CMSG_SPACE(fds.size_bytes());
    cmsghdr* rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(fds.size_bytes());
    std::memcpy(CMSG_DATA(rights), fds.data(), fds.size_bytes());
  }
  const ssize_t sent = sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0 || errno == EPIPE || errno == ECONNRESET) return sent;
  if (errno != EAGAIN && errno != EINTR) fail_errno("cannot send a message");
  return 0;
}

FrameReader::Progress FrameReader::read(int socket) {
  std::array<char, 32 * kKiB> buffer;
  Control<kKernelMaxFds> control;
  iovec data{buffer.data(), buffer.size()};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  message.msg_control = control.bytes;
  message.msg_controllen = sizeof control.bytes;
  const ssize_t received = recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (received < 0 && (errno == EAGAIN || errno == EINTR)) return Progress::kPartial;
  if (received <= 0) return Progress::kClosed;

  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr; part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(part) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  if ((message.msg_flags & MSG_CTRUNC) != 0) {
    fail(SHMT_UNAVAILABLE, "cannot receive a descriptor: too many open files (raise ulimit -n)");
  }
  if (fds.size() > kMaxFrameFds)
    fail(SHMT_INVALID_ARGUMENT, "a message came with {} descriptors", fds.size());
  return feed({buffer.data(), static_cast<size_t>(received)});
}

bool FrameReader::await(int socket) {
  auto progress = Progress::kPartial;
  while (progress == Progress::kPartial) {
    pollfd watch{socket, POLLIN, 0};
    poll(&watch, 1, -1);
    progress = read(socket);
  }
  return progress == Progress::kWhole;
}

FrameReader::Progress FrameReader::feed(std::string_view bytes) {
  bytes_ += bytes;
  if (bytes_.size() < sizeof(FrameHeader)) return Progress::kPartial;
  if (header().version != kProtocolVersion) {
    fail(SHMT_UNSUPPORTED,
         "the client and the daemon are of different releases, with protocols {} and {}: restart or upgrade "
         "the "
         "client, or restart the daemon if that is the older one",
         std::min(header().version, kProtocolVersion), std::max(header().version, kProtocolVersion));
  }
  const size_t expected = header().body_bytes;
  if (expected > kMaxMessageBytes) {
    fail(SHMT_INVALID_ARGUMENT, "a message has {} bytes; the limit is {}", expected, kMaxMessageBytes);
  }
  if (body().size() > expected) fail(SHMT_INVALID_ARGUMENT, "a message came before the last was answered");
  return body().size() == expected ? Progress::kWhole : Progress::kPartial;
}

FrameHeader FrameReader::header() const {
  FrameHeader header;
  std::memcpy(&header, bytes_.data(), sizeof header);
  return header;
}

void FrameReader::clear() {
  bytes_.clear();
  if (bytes_.capacity() > kKiB) bytes_.shrink_to_fit();  // thousands of idle connections must stay small
  fds.clear();
}

std::pair<UniqueFd, UniqueFd> socket_pair() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_errno("cannot make a pair of sockets");
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

sockaddr_un socket_address(const std::string& path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof address.sun_path) {
    fail(SHMT_INVALID_ARGUMENT, "the socket path {} has {} bytes; the limit is {}", quote(path), path.size(),
         sizeof address.sun_path - 1);
  }
  path.copy(address.sun_path, path.size());
  return address;
}

}  // namespace shmt
