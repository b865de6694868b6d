#include "gateway/serving.hpp"

#include <algorithm>

#include "gateway/addresses.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::gateway {
namespace {

constexpr int kIdleLinkMs = 60'000;

void do_nothing() {}

// Nothing if the step has failed, which the peer is then told. The link stays good.
template <typename Step>
std::optional<std::invoke_result_t<Step>> answering(Gateway& gateway, Link& link, const Step& step) {
  try {
    const WhileWaiting attending([&] { link.attend(); });
    return step();
  } catch (const Error& error) {
    if (error.status() == SHMT_INTERRUPTED) fail(SHMT_UNAVAILABLE, "it has gone, or is silent");
    if (is_fault(error.status())) ++gateway.figures.failed_transfers;
    link.control().send_failure(error);
    return std::nullopt;
  }
}

Object find_object(Gateway& gateway, const Fetch& request) {
  if (!request.key.starts_with(gateway.prefix))
    fail(SHMT_PERMISSION_DENIED, "its gateway serves only keys that start with {}", quote(gateway.prefix));
  Wait wait(std::min(request.wait_ns, kForever));
  Object object(gateway.daemon.get(request.key, wait, Client::Accept::kSealed,
                                   request.is_take ? claimant_of(request.taker) : 0));
  if (object.held().memory->on_device())
    fail(SHMT_UNSUPPORTED, "object {} is in device memory (put it in the pool for other nodes)",
         quote(request.key));
  return object;
}

// Where each tensor lies in a mapping that may be written. Those of a `named` object go into `mappings`.
Buffers writable_tensors(const Object& object, std::vector<Mapping>& mappings) {
  const Held& held = object.held();
  Buffers tensors;
  for (size_t i = 0; i < held.record.tensor_count(); ++i) {
    const shmt_descriptor place = object.descriptor(i);
    if (held.entry.placement == Placement::kPool) {
      tensors.emplace_back(held.session().writable_pool().at(place.offset, place.nbytes), place.nbytes);
    } else {
      const UniqueFd segment = open_segment(held.session().names().kept_tensor(held.id(), i), Access::kWrite);
      mappings.emplace_back(segment.get(), Access::kWrite, 0, named_segment_bytes(place.nbytes));
      tensors.emplace_back(mappings.back().data(), place.nbytes);
    }
  }
  return tensors;
}

// False if the taker has no more use for it.
bool send_object(Gateway& gateway, Link& link, const Object& object) {
  Found found{.original = {object.held().session().registry().header().instance, object.held().id()},
              .meta = object.held().meta(),
              .nesting = object.held().nesting()};
  Buffers tensors;
  for (size_t i = 0; i < object.held().record.tensor_count(); ++i) {
    const shmt_tensor tensor = object.tensor(i);
    found.tensors.push_back(
        {tensor.name, static_cast<shmt_dtype>(tensor.dtype), {tensor.shape, tensor.shape + tensor.rank}});
    tensors.emplace_back(static_cast<std::byte*>(tensor.data), tensor.nbytes);
  }
  if (const ObjectLayout layout = lay_out(found.tensors, Kind::kTensors); layout.bytes <= kMaxInlineBytes) {
    // Without what lies between the tensors, which is left from other objects.
    found.content.resize(layout.bytes);
    for (size_t i = 0; i < tensors.size(); ++i)
      std::ranges::copy(tensors[i], reinterpret_cast<std::byte*>(found.content.data()) + layout.offsets[i]);
    link.control().send(found);
  } else {
    link.control().send(found);
    if (link.await_any(do_nothing) == Op::kConfirm) return false;
    link.control().take<Receive>();
    std::vector<Mapping> mappings;
    if (link.carrier().needs_writable_memory()) tensors = writable_tensors(object, mappings);
    link.carrier().send(tensors, do_nothing);
    link.control().send(Whole{});
  }
  ++gateway.figures.sent_transfers;
  gateway.figures.sent_bytes += bytes_of(found.tensors);
  return true;
}

// False if the object has ended, or is another node's.
bool ask_daemon(const std::shared_ptr<Session>& session, const ClaimRequest& request) {
  const Lease ticket = Lease::new_ticket(session);
  const ReceivedReply reply = session->ask(request, {.ticket = ticket.value()});
  if (reply.header.code == SHMT_NOT_FOUND) return false;
  reply.throw_if_failed();
  return true;
}

void serve(Gateway& gateway, Link& link, const Fetch& request) {
  const std::optional<Object> object =
      answering(gateway, link, [&] { return find_object(gateway, request); });
  if (!object || !send_object(gateway, link, *object)) return;
  if (!request.is_take || link.await_any(do_nothing) == Op::kConfirm) return;
  link.control().take<Commit>();
  // By the id, and not by the key, which may have passed to a newer object.
  const Held& held = object->held();
  const auto claim = [&] { return ask_daemon(held.lease.shared_session(), {held.id(), request.taker}); };
  if (const auto has_won = answering(gateway, link, claim)) link.control().send(Verdict{*has_won});
}

void serve(Gateway& gateway, Link& link, const Confirm& request) {
  const auto end = [&] {
    const std::shared_ptr<Session> session = gateway.daemon.session();
    if (session->registry().header().instance != request.original.instance) return false;
    ask_daemon(session, {request.original.id, request.taker, true});
    return true;
  };
  if (const auto has_ended = answering(gateway, link, end)) link.control().send(Confirmed{*has_ended});
}

}  // namespace

void serve_peer(Gateway& gateway, Link& link) noexcept {
  const std::string peer = peer_name(link.control().socket());
  std::optional<Slot> slot;
  try {
    slot.emplace(gateway.figures.peers, gateway.max_transfers,
                 "links from other nodes (see --max-transfers)");
    link.open(gateway.make_ucx, do_nothing);
    for (Conversation& control = link.control(); control.await_request(kIdleLinkMs);) {
      if (control.peek() == Op::kConfirm) {
        serve(gateway, link, control.take<Confirm>());
      } else {
        serve(gateway, link, control.take<Fetch>());
      }
    }
  } catch (const std::exception& error) {
    ++gateway.figures.failed_transfers;
    warn(text("a transfer to {} failed: {}", peer, error.what()));
    if (!slot) link.control().end_with(error);
  }
}

}  // namespace shmt::gateway
