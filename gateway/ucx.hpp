// All that the gateway asks of UCX: tagged sends and receives between two workers.
#pragma once

#include <ucp/api/ucp.h>

#include <cstddef>
#include <deque>
#include <memory>
#include <span>
#include <string>

#include "libshm/base/units.hpp"
#include "libshm/wire/gateway_messages.hpp"

namespace shmt::gateway {

// The most that one message has. With its header it fits one of UCX's TCP segments. UCX then writes it from
// where it lies, and copies only what the socket does not take at once.
inline constexpr size_t kPieceBytes = 508 * kKiB;

class UcxContext {
 public:
  // Before any other thread starts. UCX_NET_DEVICES, if it is set, counts instead of `interface`.
  explicit UcxContext(const std::string& interface);

  ucp_context_h get() const { return context_.get(); }

 private:
  std::unique_ptr<ucp_context, void (*)(ucp_context_h)> context_{nullptr, ucp_cleanup};
};

// A worker with one peer, for one thread at a time. Messages are matched in the order in which they start.
class UcxChannel {
 public:
  explicit UcxChannel(const UcxContext& context);
  UcxChannel(const UcxChannel&) = delete;
  UcxChannel& operator=(const UcxChannel&) = delete;
  // Only after this does UCX surely use no buffer of a message that has not finished.
  ~UcxChannel();

  Endpoint own_endpoint() const;
  void connect(const Endpoint& peer);

  void start_send(std::span<const std::byte> bytes);
  void start_receive(std::span<std::byte> bytes);
  size_t unfinished() const { return messages_.size(); }
  // Does a little of the work. False if there was none. Throws Unavailable if a message or the peer has
  // failed.
  bool progress();
  // A descriptor that becomes readable when there is work; or -1 if there is some already.
  int arm();

 private:
  struct Message {
    void* request;
    size_t bytes_to_receive;  // 0 for a send
  };

  void add(ucs_status_ptr_t request, size_t bytes_to_receive);
  static bool has_finished(const Message& message);

  std::unique_ptr<ucp_worker, void (*)(ucp_worker_h)> worker_{nullptr, ucp_worker_destroy};
  ucp_ep_h endpoint_ = nullptr;
  int event_fd_ = -1;
  ucs_status_t peer_status_ = UCS_OK;
  std::deque<Message> messages_;
  // They start at random, so that a stranger who reaches UCX's port cannot guess one.
  uint64_t next_receive_tag_;
  uint64_t next_send_tag_ = 0;
};

}  // namespace shmt::gateway
