#include "daemon/server/service.hpp"
#include "libshm/base/scope_exit.hpp"

namespace shmt {

Service::Service(EventLoop& loop, const Executors& executors, Store& store, const Instance& instance,
                 DevicePools& device_pools, const WorkerLimits& limits)
    : store_(store),
      instance_(instance),
      device_pools_(device_pools),
      connections_(loop, executors.closing, store.registry().header().instance,
                   {std::bind_front(&Service::dispatch, this), std::bind_front(&Service::closed, this)}),
      sweeper_(loop, store, connections_),
      features_(loop, executors, connections_, store, sweeper_, limits),
      takers_(loop, connections_, store),
      name_guard_(loop, instance, store) {}

template <typename Body>
bool Service::put_off(const Request& request) {
  if (!device_pools_.any_starting()) return false;
  const auto wanted = decode<Body>(request.body);
  if (wanted.placement < Placement::kCuda || !device_pools_.is_starting(wanted.device)) return false;
  device_pools_.find("", [this, kept = request, body = std::string(request.body)](auto...) mutable {
    kept.body = body;
    if (connections_.is_open(kept.connection)) connections_.attempt(kept.connection, [&] { dispatch(kept); });
  });
  return true;
}

void Service::dispatch(const Request& request) {
  const FrameHeader& header = request.header;
  const auto op = static_cast<Op>(header.code);
  const ScopeExit look_later([&] { sweeper_.note_request(); });
  if ((header.flags & ~(FrameHeader::kRepeated | FrameHeader::kExtended)) != 0) {
    fail(SHMT_UNSUPPORTED, "the request needs a newer daemon than {}", SHMT_VERSION);
  }
  if (op == Op::kAttach || op == Op::kSweep)
    name_guard_.check_instance();  // the sender opens its segments next
  if (op == Op::kAttach) return attach(request);
  if (header.instance != store_.registry().header().instance) {
    fail(SHMT_UNAVAILABLE, "the daemon was purged and started anew; the objects from before are gone");
  }
  const Sender sender{request.peer.uid, header.table, header.ticket,
                      (header.flags & FrameHeader::kRepeated) != 0};
  switch (op) {
    case Op::kCreate:
      if (put_off<CreateRequest>(request)) return;
      return create(request, sender);
    case Op::kCompute:
      if (put_off<ComputeRequest>(request)) return;
      return features_.request(request);
    case Op::kSeal:
      return seal(request.connection, decode<SealRequest>(request.body), sender);
    case Op::kTake:
      return takers_.request(request.connection, decode<TakeRequest>(request.body), sender);
    case Op::kFail:
      fail_key(decode<FailRequest>(request.body), sender);
      break;
    case Op::kEnd:
      store_.end(decode<EndRequest>(request.body).id, sender);
      break;
    case Op::kTouch:
      store_.touch(decode<TouchRequest>(request.body), sender);
      break;
    case Op::kSweep:
      return sweep(request.connection, decode<SweepRequest>(request.body));
    case Op::kDevicePool:
      return device_pools_.find(
          decode<DevicePoolRequest>(request.body).uuid,
          [this, connection = request.connection](uint64_t epoch, std::span<const int> fds) {
            connections_.reply(connection, {epoch}, fds);
          });
    default:
      fail(SHMT_UNSUPPORTED, "shmtensord {} does not know request {}", SHMT_VERSION, header.code);
  }
  connections_.reply(request.connection, {});
}

void Service::attach(const Request& request) {
  const LeaseTables::Attachment attachment =
      store_.attach(request.peer.pid, request.peer.uid, decode<AttachRequest>(request.body).slots);
  const std::array fds{attachment.to_map.get(), attachment.lock.get()};
  connections_.reply(request.connection, {attachment.number, instance_.names().prefix}, fds);
}

void Service::create(const Request& request, const Sender& sender) {
  const auto creation = std::make_shared<const Creation>(
      Creation{request.connection, sender, decode<CreateRequest>(request.body)});
  const CreateRequest& wanted = creation->request;
  if (wanted.placement == Placement::kNamed) name_guard_.watch_named_objects();
  sweeper_.admit({.number = request.connection,
                  .budget = store_.budget(wanted.placement, wanted.device),
                  .deadline_ns = now_ns() + std::min(wanted.wait_ns, kForever),
                  .attempt = [this, creation](Turn turn) { try_create(creation, turn); },
                  .refuse = [this, connection = request.connection](
                                const auto& failure) { connections_.refuse(connection, failure); }});
}

void Service::try_create(const std::shared_ptr<const Creation>& creation, Turn turn) {
  const uint64_t id = store_.create(creation->request, creation->sender, turn);
  const auto finish = [this, id, creation](const std::exception_ptr& failure) {
    connections_.attempt(creation->connection, [&] {
      if (failure) std::rethrow_exception(failure);
      const CreateRequest& request = creation->request;
      if (request.is_whole()) store_.fill(id, request.content, creation->sender);
      connections_.reply(creation->connection,
                         {id, {}, store_.grant(id, request.next_grant_bytes, creation->sender)});
      sweeper_.note_request();
    });
  };
  if (creation->request.grant != 0 || store_.prepare(id, finish)) finish(nullptr);
}

void Service::seal(uint64_t connection, const SealRequest& request, const Sender& sender) {
  store_.seal(request, sender);
  connections_.reply(connection, {.grant = store_.grant(request.id, request.next_grant_bytes, sender)});
}

void Service::fail_key(const FailRequest& request, const Sender& sender) {
  store_.fail_key(request, sender);
  takers_.abort(request.key);
}

void Service::sweep(uint64_t connection, const SweepRequest& request) {
  const auto settle = [this, connection](auto...) {
    store_.settle_counters([this, connection] { connections_.reply(connection, {}); });
  };
  if (request.is_for_counters) return settle();
  device_pools_.find("", settle);
}

void Service::closed(uint64_t connection) {
  takers_.cancel(connection);
  features_.cancel(connection);
  store_.admission().cancel(connection);
  sweeper_.note_hangup();
}

}  // namespace shmt
