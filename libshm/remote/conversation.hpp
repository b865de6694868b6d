// The gateway's messages on a stream socket. Either side may speak at any time, so that one who makes the
// other wait can say that it lives.
#pragma once

#include <optional>

#include "libshm/base/clock.hpp"
#include "libshm/wire/frame.hpp"
#include "libshm/wire/gateway_messages.hpp"

namespace shmt::gateway {

// How long a gateway bears a peer or a client that says nothing.
inline constexpr uint64_t kPatience = 20 * kSecond;
// Whoever waits looks up this often.
inline constexpr int kGlanceMs = 50;

// The other side has said that it failed, and why. Any other error is the connection's.
class Refusal : public Error {
 public:
  using Error::Error;
};

class Conversation {
 public:
  // `socket` does not block, and outlives this. `peer` is the subject of errors.
  Conversation(int socket, std::string peer, uint64_t patience_ns = kPatience)
      : socket_(socket), peer_(std::move(peer)), patience_ns_(patience_ns) {}

  int socket() const { return socket_; }
  void limit_messages(size_t bytes) { max_body_bytes_ = bytes; }

  // Work that must go on during every wait. It gives a descriptor that becomes readable when there is more.
  void set_side_work(std::function<int()> work) { side_work_ = std::move(work); }

  // If the peer has gone, the next wait says so.
  template <typename Message>
  void send(const Message& message) {
    send_frame(encode_frame({.code = static_cast<uint16_t>(Message::kOp)}, message));
  }
  void send_failure(const std::exception& error);
  // The same as the last message, if the peer still listens.
  void end_with(const std::exception& error) noexcept;

  // Takes in what has arrived. It never blocks.
  void read();
  // What the next message is, once it is whole.
  std::optional<Op> peek();
  // Of a message that peek() has seen. Throws Refusal for a Failure, and Unavailable for any other kind.
  template <typename Message>
  Message take() {
    return decode<Message>(take_body(Message::kOp));
  }
  // `meanwhile` is called at each glance, and may throw.
  template <typename Message>
  Message await(const std::function<void()>& meanwhile = [] {}) {
    await_any(meanwhile);
    return take<Message>();
  }

  // Between transfers: sleeps without a glance, so that it costs nothing. False if the peer hangs up, or
  // sends nothing for `timeout_ms`, as poll() takes it.
  bool await_request(int timeout_ms);

  bool has_hung_up() { return is_closed_ && !peek(); }
  // If the peer has hung up, or its next message is a Failure, which stays to be read.
  void throw_if_over();
  // These throw Unavailable. Silence counts from restart(), or from the last bytes that came.
  void check_open();
  void check_not_silent();
  void restart();
  // Says that this side lives, if it has said nothing for half a second.
  void keep_alive();

 private:
  void send_frame(std::string_view frame);
  void await_any(const std::function<void()>& meanwhile);
  // False if nothing at all has happened within the time.
  bool read_within(int timeout_ms);
  FrameHeader next_header() const;
  std::string_view next_body() const;
  std::string take_body(Op expected);

  int socket_;
  std::string peer_;
  uint64_t patience_ns_;
  std::function<int()> side_work_ = [] { return -1; };
  size_t max_body_bytes_ = kMaxMessageBytes;
  std::string received_;
  bool is_closed_ = false;
  uint64_t spoke_ns_ = now_ns();
  uint64_t checked_ns_ = spoke_ns_;
  uint64_t silent_ns_ = 0;
};

}  // namespace shmt::gateway
