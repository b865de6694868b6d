// Frames on a Unix stream socket: a fixed header, a body, and maybe descriptors. A peer sends one and then
// waits for the answer.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "libshm/base/unique_fd.hpp"
#include "libshm/wire/codec.hpp"

struct sockaddr_un;

namespace shmt {

struct FrameHeader {
  static constexpr uint16_t kRepeated = 1;  // the request may have been carried out already

  static constexpr uint16_t kExtended = 2;  // a create has fields that the first release would ignore

  uint32_t body_bytes = 0;
  uint16_t code = 0;   // an Op in a request, a shmt_status in a reply
  uint16_t flags = 0;  // an unknown one is refused, so a later field that must not be ignored comes with one
  uint64_t instance = 0;
  uint64_t table = 0;   // the sender's lease table,
  uint64_t ticket = 0;  // which holds this ticket for as long as the sender wants the request carried out
};
static_assert(sizeof(FrameHeader) == 32);

template <typename Message>
std::string encode_frame(FrameHeader header, const Message& message) {
  std::string bytes(sizeof header, '\0');
  Encoder encoder(bytes);
  Message::fields(message, encoder);
  header.body_bytes = static_cast<uint32_t>(bytes.size() - sizeof header);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

inline constexpr size_t kMaxFrameFds = 2;

// Never blocks. Returns how many bytes went, or -1 if the peer has gone. The descriptors go with the first
// byte.
ssize_t send_some(int socket, std::string_view bytes, std::span<const int> fds = {});

class FrameReader {
 public:
  enum class Progress { kPartial, kWhole, kClosed };

  // Never blocks. Throws InvalidArgument on bytes that cannot be one frame.
  Progress read(int socket);
  // Blocks until the frame is whole. False if the peer has gone first.
  bool await(int socket);
  Progress feed(std::string_view bytes);

  bool started() const { return !bytes_.empty(); }
  FrameHeader header() const;
  std::string_view body() const { return std::string_view(bytes_).substr(sizeof(FrameHeader)); }
  void clear();

  std::vector<UniqueFd> fds;

 private:
  std::string bytes_;
};

std::pair<UniqueFd, UniqueFd> socket_pair();

// Throws InvalidArgument if the path is too long for a socket.
sockaddr_un socket_address(const std::string& path);

}  // namespace shmt
