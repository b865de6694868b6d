// Two gateways that have proved the secret to each other: their connection for messages, and UCX for the
// bytes. It carries one transfer at a time. After any error but a Refusal it is of no more use.
#pragma once

#include <optional>
#include <vector>

#include "gateway/secret.hpp"
#include "gateway/ucx.hpp"
#include "libshm/remote/conversation.hpp"

namespace shmt::gateway {

using Buffers = std::vector<std::span<std::byte>>;
using Meanwhile = std::function<void()>;

class Link {
 public:
  explicit Link(UniqueFd socket) : socket_(std::move(socket)), control_(socket_.get(), "the other gateway") {}

  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;

  Conversation& control() { return control_; }
  // Exchanges UCX's addresses, and tries them. `meanwhile` is called at each glance, and may throw.
  void open(const UcxContext& context, Side side, const Meanwhile& meanwhile);

  // For one who keeps the peer waiting: says so, and throws if the peer is dead or silent.
  void attend();
  template <typename Message>
  Message await(const Meanwhile& meanwhile) {
    return control_.await<Message>([&] {
      control_.keep_alive();
      meanwhile();
    });
  }

  // When these return or throw, UCX has let go of the buffers.
  void send(const Buffers& buffers, const Meanwhile& meanwhile) { carry(buffers, true, meanwhile); }
  void receive(const Buffers& buffers, const Meanwhile& meanwhile) { carry(buffers, false, meanwhile); }

 private:
  void carry(const Buffers& buffers, bool is_sending, const Meanwhile& meanwhile);
  void glance_if_due(const Meanwhile& meanwhile);
  // Until at most this many messages are unfinished.
  void work_until(size_t unfinished, const Meanwhile& meanwhile);

  UniqueFd socket_;
  Conversation control_;
  std::optional<UcxChannel> ucx_;
  uint64_t glanced_ns_ = 0;
};

}  // namespace shmt::gateway
