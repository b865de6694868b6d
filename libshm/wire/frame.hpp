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

// Raise it with any change to a message, or to what one means.
inline constexpr uint8_t kProtocolVersion = 1;

// This, and the Reply that refuses a request, stay the same in every version, so that the refusal is
// understood.
struct FrameHeader {
  uint32_t body_bytes = 0;
  uint16_t code = 0;     // an Op in a request, a shmt_status in a reply
  uint8_t repeated = 0;  // not 0 if the request may have been carried out already
  uint8_t version = kProtocolVersion;
  uint64_t instance = 0;
  uint64_t table = 0;   // the sender's lease table,
  uint64_t ticket = 0;  // which holds this ticket for as long as the sender wants the request carried out
};
static_assert(sizeof(FrameHeader) == 32);

// The status of a failure that a worker or another node reports, which may be any number.
constexpr shmt_status failure_status(uint16_t code) {
  return code != SHMT_OK && code <= SHMT_INTERRUPTED ? static_cast<shmt_status>(code) : SHMT_UNAVAILABLE;
}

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

  // Never blocks. Throws InvalidArgument on bytes that cannot be one frame, and Unsupported on another
  // version.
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
