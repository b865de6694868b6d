#include "gateway/ucx.hpp"

#include <ucs/config/global_opts.h>

#include <algorithm>
#include <cstdlib>

#include "libshm/base/clock.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"

namespace shmt::gateway {
namespace {

constexpr uint64_t kTimeToCancel = kSecond / 4;

// The environment overrides each.
constexpr std::pair<const char*, const char*> kUcxDefaults[] = {
    // Peers on one machine go through the interface too.
    {"UCX_TLS", "^sm,self"},
    // The pool gives pages back without a call in this process, so no registration may outlast its message.
    {"UCX_RCACHE_ENABLE", "n"},
    {"UCX_IB_REG_METHODS", "direct"},
    // A port that a firewall hides must not block a thread.
    {"UCX_TCP_CONN_NB", "y"},
    // Over TCP a message then travels as a send, which names no address.
    {"UCX_TCP_PUT_ENABLE", "n"},
    // Room for a piece. Both nodes must agree on it.
    {"UCX_TCP_TX_SEG_SIZE", "512K"},
    {"UCX_TCP_RX_SEG_SIZE", "512K"},
    // No sends that borrow their buffer. UCX 1.13 finishes one twice, and aborts, if its connection breaks
    // between two writes.
    {"UCX_TCP_MAX_IOV", "0"},
    // The gateways watch each other themselves, and an idle one must not be woken.
    {"UCX_KEEPALIVE_INTERVAL", "inf"},
    // Longer than their patience. By default TCP's probes may give up after 18 s, with a vaguer error.
    {"UCX_TCP_KEEPIDLE", "60s"},
};

void check_ucx(ucs_status_t status, const char* what) {
  if (status != UCS_OK) fail(SHMT_UNAVAILABLE, "UCX cannot {}: {}", what, ucs_status_string(status));
}

}  // namespace

UcxContext::UcxContext(const std::string& interface) {
  setenv("UCX_NET_DEVICES", interface.c_str(), 0);
  for (const auto& [name, value] : kUcxDefaults) setenv(name, value, 0);
  // Some are for adapters that this node may lack. This setting's own variable was read before main().
  ucs_global_opts_set_value("WARN_UNUSED_ENV_VARS", "n");
  const ucp_params_t wanted{.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                            .features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
                            .mt_workers_shared = 1};
  ucp_context_h context = nullptr;
  check_ucx(ucp_init(&wanted, nullptr, &context), text("use {}", std::getenv("UCX_NET_DEVICES")).c_str());
  context_.reset(context);
}

UcxChannel::UcxChannel(const UcxContext& context) : next_receive_tag_(random_u64()) {
  const ucp_worker_params_t wanted{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                   .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h worker = nullptr;
  check_ucx(ucp_worker_create(context.get(), &wanted, &worker), "make a worker");
  worker_.reset(worker);
  check_ucx(ucp_worker_get_efd(worker, &event_fd_), "wait for events");
}

UcxChannel::~UcxChannel() {
  for (const Message& message : messages_) ucp_request_cancel(worker_.get(), message.request);
  if (endpoint_ != nullptr) {
    const ucp_request_param_t at_once{.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                      .flags = UCP_EP_CLOSE_FLAG_FORCE};
    if (void* closing = ucp_ep_close_nbx(endpoint_, &at_once); UCS_PTR_IS_PTR(closing))
      messages_.push_back({closing, 0});
  }
  const auto goes_on = [](const Message& each) {
    return ucp_request_check_status(each.request) == UCS_INPROGRESS;
  };
  // What is still not over by then has lost its connection, and goes with the worker.
  for (const uint64_t end = now_ns() + kTimeToCancel;
       std::ranges::any_of(messages_, goes_on) && now_ns() < end;)
    ucp_worker_progress(worker_.get());
  for (const Message& message : messages_) ucp_request_free(message.request);
}

Endpoint UcxChannel::own_endpoint() const {
  ucp_address_t* address = nullptr;
  size_t size = 0;
  check_ucx(ucp_worker_get_address(worker_.get(), &address, &size), "tell its address");
  Endpoint own{{reinterpret_cast<const char*>(address), size}, next_receive_tag_};
  ucp_worker_release_address(worker_.get(), address);
  return own;
}

void UcxChannel::connect(const Endpoint& peer) {
  const auto note_failure = [](void* self, ucp_ep_h, ucs_status_t status) {
    static_cast<UcxChannel*>(self)->peer_status_ = status;
  };
  const ucp_ep_params_t wanted{.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                             UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                                             UCP_EP_PARAM_FIELD_ERR_HANDLER,
                               .address = reinterpret_cast<const ucp_address_t*>(peer.address.data()),
                               .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                               .err_handler = {note_failure, this}};
  check_ucx(ucp_ep_create(worker_.get(), &wanted, &endpoint_), "reach the other node");
  next_send_tag_ = peer.first_tag;
}

void UcxChannel::add(ucs_status_ptr_t request, size_t bytes_to_receive) {
  if (UCS_PTR_IS_PTR(request)) return messages_.push_back({request, bytes_to_receive});
  check_ucx(UCS_PTR_STATUS(request), "start a transfer");
}

void UcxChannel::start_send(std::span<const std::byte> bytes) {
  const ucp_request_param_t plain{};
  add(ucp_tag_send_nbx(endpoint_, bytes.data(), bytes.size(), next_send_tag_++, &plain), 0);
}

void UcxChannel::start_receive(std::span<std::byte> bytes) {
  // Only a request tells how much has come.
  const ucp_request_param_t always_a_request{.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
  add(ucp_tag_recv_nbx(worker_.get(), bytes.data(), bytes.size(), next_receive_tag_++, UINT64_MAX,
                       &always_a_request),
      bytes.size());
}

bool UcxChannel::has_finished(const Message& message) {
  ucp_tag_recv_info_t received{};
  const ucs_status_t status = message.bytes_to_receive > 0
                                  ? ucp_tag_recv_request_test(message.request, &received)
                                  : ucp_request_check_status(message.request);
  if (status == UCS_INPROGRESS) return false;
  check_ucx(status, "finish a transfer");
  if (received.length != message.bytes_to_receive)
    fail(SHMT_UNAVAILABLE, "a piece of the object came cut short");
  return true;
}

bool UcxChannel::progress() {
  bool has_worked = ucp_worker_progress(worker_.get()) > 0;
  for (; !messages_.empty() && has_finished(messages_.front()); has_worked = true) {
    ucp_request_free(messages_.front().request);
    messages_.pop_front();
  }
  if (!messages_.empty()) check_ucx(peer_status_, "reach the other node");
  return has_worked;
}

int UcxChannel::arm() {
  const ucs_status_t status = ucp_worker_arm(worker_.get());
  if (status == UCS_ERR_BUSY) return -1;
  check_ucx(status, "wait for events");
  return event_fd_;
}

}  // namespace shmt::gateway
