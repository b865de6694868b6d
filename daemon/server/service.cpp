#include "daemon/server/service.hpp"
#include "libshm/base/scope_exit.hpp"

namespace shmt {

Service::Service(EventLoop& loop, const Executors& executors, Store& store, const Instance& instance,
                 DevicePools& device_pools, const WorkerLimits& limits, uint64_t prefault_bytes)
    : store_(store),
      device_pools_(device_pools),
      connections_(loop, executors.closing, store.registry().header().instance,
                   {std::bind_front(&Service::dispatch, this), std::bind_front(&Service::closed, this)}),
      sweeper_(loop, store, connections_),
      prefaulter_(loop, store, prefault_bytes),
      features_(loop, executors, connections_, store, sweeper_, limits),
      client_results_(connections_, store, sweeper_, instance, executors.copying, executors.disk),
      takers_(loop, connections_, store),
      name_guard_(loop, instance, store) {}

bool Service::put_off(const Request& request, Place place) {
  if (place.placement != Placement::kCuda || !device_pools_.is_starting(place.device)) return false;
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
  if (op == Op::kAttach || op == Op::kSweep)
    name_guard_.check_instance();  // the sender opens its segments next
  if (op == Op::kAttach) return attach(request);
  if (header.instance != store_.registry().header().instance) {
    fail(SHMT_UNAVAILABLE, "the daemon was purged and started anew; the objects from before are gone");
  }
  prefaulter_.note_request();
  const Sender sender{request.peer.uid, header.table, header.ticket, header.repeated != 0};
  const uint64_t connection = request.connection;
  switch (op) {
    case Op::kReserve: {
      auto reserve = decode<ReserveRequest>(request.body);
      if (put_off(request, reserve.place)) return;
      if (reserve.place.placement == Placement::kNamed) name_guard_.watch_named_objects();
      return writers_.reserve(connection, std::move(reserve), sender);
    }
    case Op::kPublish:
      return writers_.publish(connection, decode<PublishRequest>(request.body), sender);
    case Op::kInlinePut:
      return writers_.put(connection, decode<InlinePutRequest>(request.body), sender);
    case Op::kGrantPut:
      return writers_.put(connection, decode<GrantPutRequest>(request.body), sender);
    case Op::kEndStream:
      store_.reservations().end_stream(decode<EndStreamRequest>(request.body).id, sender);
      break;
    case Op::kCompute: {
      const auto compute = decode<ComputeRequest>(request.body);
      if (put_off(request, compute.place)) return;
      return features_.request(request, compute);
    }
    case Op::kSave:
      return client_results_.save(connection, decode<SaveRequest>(request.body), sender);
    case Op::kLoad:
      return client_results_.load(connection, decode<LoadRequest>(request.body), sender);
    case Op::kTake:
      return takers_.request(connection, decode<TakeRequest>(request.body), sender);
    case Op::kFail: {
      const auto failure = decode<FailRequest>(request.body);
      store_.fail_key(failure, sender);
      takers_.abort(failure.key);
      break;
    }
    case Op::kEnd: {
      const auto end = decode<EndRequest>(request.body);
      store_.end(end.id, sender, end.even_if_claimed);
      break;
    }
    case Op::kClaim:
      store_.claim(decode<ClaimRequest>(request.body), sender);
      break;
    case Op::kTouch:
      store_.touch(decode<TouchRequest>(request.body), sender);
      break;
    case Op::kKeepDaemon:
      keepers_.add(request);
      break;
    case Op::kTie:
      store_.tie(decode<TieRequest>(request.body), sender);
      break;
    case Op::kSweep:
      return store_.settle_counters([this, connection] { connections_.reply(connection, {}); });
    case Op::kDevicePool:
      return device_pools_.find(decode<DevicePoolRequest>(request.body).uuid,
                                [this, connection](uint64_t epoch, std::span<const int> fds) {
                                  connections_.reply(connection, {epoch}, fds);
                                });
    default:
      fail(SHMT_INVALID_ARGUMENT, "there is no request {}", header.code);
  }
  connections_.reply(connection, {});
}

void Service::attach(const Request& request) {
  last_attach_ns_ = now_ns();
  const LeaseTables::Attachment attachment =
      store_.attach(request.peer.pid, request.peer.uid, decode<AttachRequest>(request.body).slots);
  const std::array fds{attachment.to_map.get(), attachment.lock.get()};
  connections_.reply(request.connection, {attachment.number, store_.names().prefix}, fds);
}

void Service::closed(uint64_t connection) {
  takers_.cancel(connection);
  features_.cancel(connection);
  store_.admission().cancel(connection);
  sweeper_.note_hangup();
}

}  // namespace shmt
