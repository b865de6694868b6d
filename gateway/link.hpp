// A connection between two gateways. It carries one transfer at a time, and after any error but a Refusal it
// is of no more use.
#pragma once

#include <memory>
#include <vector>

#include "gateway/tls.hpp"
#include "libshm/remote/conversation.hpp"

namespace shmt::gateway {

using Buffers = std::vector<std::span<std::byte>>;

// What moves the tensors of an object that is too large for a message.
class Carrier {
 public:
  virtual ~Carrier() = default;

  // When these return or throw, it has let go of the buffers.
  virtual void send(const Buffers& buffers, const Meanwhile& meanwhile) = 0;
  virtual void receive(const Buffers& buffers, const Meanwhile& meanwhile) = 0;
  // Whether it can send only from a mapping that may be written.
  virtual bool needs_writable_memory() const { return false; }
};

class Link;
using MakeCarrier = std::function<std::unique_ptr<Carrier>(Link&, Side, const Meanwhile&)>;

class Link {
 public:
  Link(UniqueFd socket, const TlsContext& context, Side side)
      : socket_(std::move(socket)), side_(side), tls_(socket_.get(), context, side) {}

  TlsStream& tls() { return tls_; }
  // Once the handshake is over: agrees on the carrier. That is UCX only if both gateways have `make_ucx`.
  void open(const MakeCarrier& make_ucx, const Meanwhile& meanwhile);
  Conversation& control() { return control_; }
  Carrier& carrier() { return *carrier_; }

  // For one who keeps the peer waiting: says so, and throws if the peer is dead or silent.
  void attend();
  Op await_any(const Meanwhile& meanwhile);
  template <typename Message>
  Message await(const Meanwhile& meanwhile) {
    await_any(meanwhile);
    return control_.take<Message>();
  }
  // True once in each glance's time, for work that never has to wait.
  bool is_glance_due();

 private:
  UniqueFd socket_;
  Side side_;
  TlsStream tls_;
  Conversation control_{tls_, "the other gateway"};
  std::unique_ptr<Carrier> carrier_;
  uint64_t glanced_ns_ = 0;
};

}  // namespace shmt::gateway
