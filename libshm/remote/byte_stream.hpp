// Bytes on a stream socket, as they are. Between gateways a subclass encrypts them.
#pragma once

#include <sys/socket.h>

#include <cerrno>
#include <span>
#include <string_view>

namespace shmt::gateway {

class ByteStream {
 public:
  // `socket` outlives this.
  explicit ByteStream(int socket) : socket_(socket) {}
  ByteStream(const ByteStream&) = delete;
  ByteStream& operator=(const ByteStream&) = delete;
  virtual ~ByteStream() = default;

  int socket() const { return socket_; }

  // These never block. They give how many bytes have passed, or -1 if the peer has gone. What has not been
  // sent must be the next to be offered.
  virtual ssize_t send_some(std::string_view bytes) {
    const ssize_t count = send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    return count < 0 && must_wait() ? 0 : count;
  }
  virtual ssize_t receive_some(std::span<char> room) {
    const ssize_t count = recv(socket_, room.data(), room.size(), MSG_DONTWAIT);
    return count > 0 ? count : count < 0 && must_wait() ? 0 : -1;
  }
  // Whether bytes have arrived that poll() does not show.
  virtual bool has_more() const { return false; }

 private:
  static bool must_wait() { return errno == EAGAIN || errno == EINTR; }

  int socket_;
};

}  // namespace shmt::gateway
