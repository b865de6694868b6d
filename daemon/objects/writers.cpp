#include "daemon/objects/writers.hpp"

namespace shmt {

void Writers::reserve(uint64_t connection, ReserveRequest request, const Sender& sender) {
  reserve_then(connection, std::move(request), sender,
               [this, connection](uint64_t id) { connections_.reply(connection, {id}); });
}

void Writers::publish(uint64_t connection, const PublishRequest& request, const Sender& sender) {
  reservations_.publish(request.id, request.rule, sender);
  const uint64_t grant_bytes = store_.admission().any_wait() ? 0 : request.next_grant_bytes;
  connections_.reply(connection,
                     {request.id, {}, reservations_.reserve_grant(request.id, grant_bytes, sender)});
}

void Writers::put(uint64_t connection, InlinePutRequest request, const Sender& sender) {
  const NewObject& object = request.object;
  if (object.kind != Kind::kTensors || request.bytes.size() > kMaxInlineBytes ||
      request.bytes.size() != lay_out(object.contents.tensors, object.kind).bytes)
    fail(SHMT_INVALID_ARGUMENT, "the bytes in the request do not match its object");
  auto ready = [this, connection, sender, rule = object.rule, bytes = std::move(request.bytes)](uint64_t id) {
    store_.write(id, bytes);
    publish(connection, {id, rule}, sender);
  };
  reserve_then(connection, {std::move(request.object), {}, request.wait_ns}, sender, std::move(ready));
}

void Writers::put(uint64_t connection, const GrantPutRequest& request, const Sender& sender) {
  if (request.object.kind != Kind::kTensors)
    fail(SHMT_INVALID_ARGUMENT, "a grant cannot hold such an object");
  const uint64_t id = reservations_.reserve_in_grant(request.object, request.grant, sender);
  publish(connection, {id, request.object.rule, request.next_grant_bytes}, sender);
}

void Writers::reserve_then(uint64_t connection, ReserveRequest request, const Sender& sender,
                           std::function<void(uint64_t id)> ready) {
  const Budget budget = store_.budget(request.place);
  const uint64_t deadline_ns = now_ns() + std::min(request.wait_ns, kForever);
  // Shared, since it may hold an object's bytes.
  const auto when_ready = std::make_shared<decltype(ready)>(std::move(ready));
  auto attempt = [this, connection, sender, when_ready, request = std::move(request)](Turn turn) {
    const uint64_t id = reservations_.reserve(request.object, request.place, sender, turn);
    const auto prepared = [this, connection, when_ready, id](const std::exception_ptr& failure) {
      if (failure) return connections_.refuse(connection, failure);
      connections_.attempt(connection, [&] { (*when_ready)(id); });
      sweeper_.note_request();
    };
    if (reservations_.prepare(id, prepared)) prepared(nullptr);
  };
  sweeper_.admit(
      {.number = connection,
       .budget = budget,
       .deadline_ns = deadline_ns,
       .attempt = std::move(attempt),
       .refuse = [this, connection](const auto& failure) { connections_.refuse(connection, failure); }});
}

}  // namespace shmt
