#include "libshm/remote/conversation.hpp"

#include <poll.h>

#include <array>

#include "libshm/base/user_text.hpp"

namespace shmt::gateway {
namespace {

constexpr uint64_t kBetweenSignsOfLife = kSecond / 2;
// A longer step between two looks is time that this process spent stopped, which is not the peer's fault.
constexpr uint64_t kLongestGlance = kSecond / 2;

Refusal refusal_in(std::string_view body) {
  const auto failure = decode<Failure>(body);
  return {failure_status(failure.status), printable(failure.text)};
}

}  // namespace

bool Conversation::send_all(std::string_view bytes, const Meanwhile& meanwhile) {
  for (spoke_ns_ = now_ns(); !bytes.empty(); meanwhile()) {
    const ssize_t sent = stream_.send_some(bytes);
    if (sent < 0) return false;
    bytes.remove_prefix(static_cast<size_t>(sent));
    if (bytes.empty()) break;
    if (sent > 0) {
      restart();
    } else if (pollfd room{socket(), POLLOUT, 0}; poll(&room, 1, kGlanceMs) <= 0) {
      check_not_silent();
    }
  }
  return true;
}

void Conversation::send_bytes(std::string_view bytes, const Meanwhile& meanwhile) {
  if (!send_all(bytes, meanwhile)) fail_gone();
}

void Conversation::receive_bytes(std::span<char> room, const Meanwhile& meanwhile) {
  const size_t early = received_.copy(room.data(), room.size());
  received_.erase(0, early);
  for (room = room.subspan(early); !room.empty(); meanwhile()) {
    const ssize_t count = stream_.receive_some(room);
    if (count < 0) fail_gone();
    room = room.subspan(static_cast<size_t>(count));
    if (count > 0) {
      restart();
    } else if (pollfd more{socket(), POLLIN, 0}; poll(&more, 1, kGlanceMs) <= 0) {
      check_not_silent();
    }
  }
}

void Conversation::send_failure(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  send(Failure{static_cast<uint16_t>(ours != nullptr ? ours->status() : SHMT_UNAVAILABLE), error.what()});
}

void Conversation::end_with(const std::exception& error) noexcept {
  try {
    send_failure(error);
  } catch (const std::exception&) {
    // It learns of the end when the socket closes.
  }
}

void Conversation::read() {
  std::array<char, 32 * kKiB> block;
  // A peer that sends more than is taken is left to fill its socket.
  while (!is_closed_ && received_.size() <= sizeof(FrameHeader) + kMaxMessageBytes) {
    const ssize_t count = stream_.receive_some(block);
    is_closed_ = count < 0;
    if (count <= 0) return;
    received_.append(block.data(), static_cast<size_t>(count));
    silent_ns_ = 0;
    if (static_cast<size_t>(count) < block.size()) return;
  }
}

FrameHeader Conversation::next_header() const {
  FrameHeader header;
  std::memcpy(&header, received_.data(), sizeof header);
  return header;
}

std::optional<Op> Conversation::peek() {
  while (received_.size() >= sizeof(FrameHeader)) {
    const FrameHeader header = next_header();
    if (header.body_bytes > kMaxMessageBytes || header.version != kProtocolVersion)
      fail(SHMT_UNAVAILABLE,
           "{} does not speak the protocol of shm-gateway {} (restart or upgrade the older one)", peer_,
           SHMT_VERSION);
    if (received_.size() < sizeof header + header.body_bytes) break;
    if (static_cast<Op>(header.code) != Op::kAlive) return static_cast<Op>(header.code);
    received_.erase(0, sizeof header + header.body_bytes);
  }
  return std::nullopt;
}

std::string_view Conversation::next_body() const {
  return std::string_view(received_).substr(sizeof(FrameHeader), next_header().body_bytes);
}

std::string Conversation::take_body(Op expected) {
  const auto code = static_cast<Op>(next_header().code);
  std::string body(next_body());
  received_.erase(0, sizeof(FrameHeader) + body.size());
  if (code == expected) return body;
  if (code == Op::kFailure) throw refusal_in(body);
  fail(SHMT_UNAVAILABLE, "{} sent message {} out of turn", peer_, static_cast<int>(code));
}

void Conversation::throw_if_over() {
  if (peek() == Op::kFailure) throw refusal_in(next_body());
  check_open();
}

bool Conversation::read_within(int timeout_ms) {
  if (stream_.has_more()) {
    read();
    return true;
  }
  std::array<pollfd, 2> watched{{{socket(), POLLIN, 0}, {side_work_(), POLLIN, 0}}};
  const int ready = poll(watched.data(), watched.size(), timeout_ms);
  if (watched[0].revents != 0) read();
  return ready != 0;
}

Op Conversation::await_any(const Meanwhile& meanwhile) {
  for (restart(); !peek();) {
    check_open();
    check_not_silent();
    read_within(kGlanceMs);
    if (!peek()) meanwhile();
  }
  return static_cast<Op>(next_header().code);
}

bool Conversation::await_request(int timeout_ms) {
  while (!peek()) {
    if (is_closed_ || !read_within(timeout_ms)) return false;
  }
  restart();
  spoke_ns_ = checked_ns_;
  return true;
}

void Conversation::fail_gone() const { fail(SHMT_UNAVAILABLE, "{} has gone", peer_); }

void Conversation::check_open() {
  if (has_hung_up()) fail_gone();
}

void Conversation::check_not_silent() {
  const uint64_t now = now_ns();
  silent_ns_ += std::min(now - std::exchange(checked_ns_, now), kLongestGlance);
  if (silent_ns_ > patience_ns_)
    fail(SHMT_UNAVAILABLE, "{} has been silent for {} s", peer_, to_seconds(patience_ns_));
}

void Conversation::restart() {
  checked_ns_ = now_ns();
  silent_ns_ = 0;
}

void Conversation::keep_alive() {
  if (now_ns() - spoke_ns_ >= kBetweenSignsOfLife) send(Alive{});
}

}  // namespace shmt::gateway
