// The gateway's messages on a stream socket. Either side may speak at any time, so that one who makes the
// other wait can say that it lives.
#pragma once

#include <functional>
#include <optional>

#include "libshm/base/clock.hpp"
#include "libshm/remote/byte_stream.hpp"
#include "libshm/wire/frame.hpp"
#include "libshm/wire/gateway_messages.hpp"

namespace shmt::gateway {

// How long a gateway bears a peer or a client that says nothing.
inline constexpr uint64_t kPatience = 20 * kSecond;
// Whoever waits looks up this often.
inline constexpr int kGlanceMs = 50;

// What a caller does during a wait. It is called at each glance, or more often, and may throw.
using Meanwhile = std::function<void()>;

// The other side has said that it failed, and why. Any other error is the connection's.
class Refusal : public Error {
 public:
  using Error::Error;
};

class Conversation {
 public:
  // `stream` outlives this. `peer` is the subject of errors.
  Conversation(ByteStream& stream, std::string peer, uint64_t patience_ns = kPatience)
      : stream_(stream), peer_(std::move(peer)), patience_ns_(patience_ns) {}

  int socket() const { return stream_.socket(); }

  // Work that must go on during every wait. It gives a descriptor that becomes readable when there is more.
  void set_side_work(std::function<int()> work) { side_work_ = std::move(work); }

  // If the peer has gone, the next wait says so.
  template <typename Message>
  void send(const Message& message) {
    send_all(encode_frame({.code = static_cast<uint16_t>(Message::kOp)}, message), [] {});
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
  // Waits for the next message, and leaves it to be taken.
  Op await_any(const Meanwhile& meanwhile);
  template <typename Message>
  Message await(const Meanwhile& meanwhile = [] {}) {
    await_any(meanwhile);
    return take<Message>();
  }

  // Bytes between two messages, whose number both sides know. Meanwhile the sender must send no message, and
  // the receiver must read none.
  void send_bytes(std::string_view bytes, const Meanwhile& meanwhile);
  void receive_bytes(std::span<char> room, const Meanwhile& meanwhile);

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
  // False if the peer has gone.
  bool send_all(std::string_view bytes, const Meanwhile& meanwhile);
  [[noreturn]] void fail_gone() const;
  // False if nothing at all has happened within the time.
  bool read_within(int timeout_ms);
  FrameHeader next_header() const;
  std::string_view next_body() const;
  std::string take_body(Op expected);

  ByteStream& stream_;
  std::string peer_;
  uint64_t patience_ns_;
  std::function<int()> side_work_ = [] { return -1; };
  std::string received_;
  bool is_closed_ = false;
  uint64_t spoke_ns_ = now_ns();
  uint64_t checked_ns_ = spoke_ns_;
  uint64_t silent_ns_ = 0;
};

}  // namespace shmt::gateway
