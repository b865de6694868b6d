#include "daemon/server/service.hpp"

namespace shmt {
namespace {

// Releases are silent, and a dead client's lock can outlast its socket, so the daemon has to look. It looks
// soon after a hint and then at doubling intervals, up to one that depends on what is at stake.
constexpr uint64_t kEagerSweep = 2 * kMillisecond;
constexpr uint64_t kBusySweep = 50 * kMillisecond;
constexpr uint64_t kIdleSweep = 2 * kSecond;

}  // namespace

Service::Service(EventLoop& loop, Executor& hashing, Executor& closing, Store& store,
                 const Instance& instance, std::string socket, const WorkerLimits& limits)
    : store_(store),
      instance_(instance),
      connections_(loop, closing, store.registry().header().instance,
                   {std::bind_front(&Service::dispatch, this), std::bind_front(&Service::closed, this)}),
      features_(loop, hashing, connections_, store, std::move(socket), limits),
      name_guard_(loop, store.named_segments()),
      interval_ns_(kIdleSweep),
      sweep_timer_(loop, [this] { sweep(); }) {
  schedule(kEagerSweep);
}

void Service::dispatch(const Request& request) {
  const FrameHeader& header = request.header;
  const auto op = static_cast<Op>(header.code);
  schedule(kBusySweep);
  if ((header.flags & ~FrameHeader::kRepeated) != 0) {
    fail(SHMT_UNSUPPORTED, "the request needs a newer daemon than {}", SHMT_VERSION);
  }
  if (op == Op::kAttach) return attach(request);
  if (header.instance != store_.registry().header().instance) {
    fail(SHMT_UNAVAILABLE, "the daemon was purged and started anew; the objects from before are gone");
  }
  const Sender sender{request.peer.uid, header.table, header.token,
                      (header.flags & FrameHeader::kRepeated) != 0};
  switch (op) {
    case Op::kCreate:
      return create(request, sender);
    case Op::kCompute:
      return features_.request(request);
    case Op::kSeal:
      store_.seal(decode<SealRequest>(request.body), sender);
      break;
    case Op::kEnd:
      store_.end(decode<EndRequest>(request.body).id, sender);
      break;
    case Op::kTouch:
      store_.touch(decode<TouchRequest>(request.body), sender);
      break;
    case Op::kSweep:
      store_.sweep();
      break;
    default:
      fail(SHMT_UNSUPPORTED, "shmtensord {} does not know request {}", SHMT_VERSION, header.code);
  }
  connections_.reply(request.connection, {});
  sweep_timer_.fire_by(store_.next_expiry_ns());
}

void Service::attach(const Request& request) {
  const LeaseTables::Attachment attachment = store_.attach(request.peer.pid, request.peer.uid);
  const std::array fds{attachment.to_map.get(), attachment.lock.get()};
  connections_.reply(request.connection, {attachment.number, instance_.names().prefix}, fds);
}

void Service::create(const Request& request, const Sender& sender) {
  Creation creation{request.connection, sender, decode<CreateRequest>(request.body), sender.uid, 0};
  creation.deadline_ns = now_ns() + std::min(creation.request.wait_ns, kForever);
  if (creation.request.key.starts_with('@')) creation.owner = features_.admit(creation.request);
  if (creation.request.placement == Placement::kNamed) name_guard_.start();
  if (const auto lacking = try_create(creation)) {
    waiting_.emplace_back(std::move(creation), *lacking);
    store_.registry().set(Counter::kSpaceWaiters, waiting_.size());
    schedule(kEagerSweep);
  }
}

std::optional<Allocation> Service::try_create(Creation& creation) {
  uint64_t id = 0;
  try {
    id = store_.create(creation.request, creation.sender, creation.owner);
  } catch (const NoRoom& full) {
    if (now_ns() >= creation.deadline_ns) throw;
    return full.allocation;
  }
  const auto finish = [this, id, connection = creation.connection, sender = creation.sender,
                       content = std::make_shared<std::string>(std::move(creation.request.content))](
                          const std::exception_ptr& failure) {
    connections_.attempt(connection, [&] {
      if (failure) std::rethrow_exception(failure);
      if (!content->empty()) store_.fill(id, *content, sender);
      connections_.reply(connection, {id, {}});
      sweep_timer_.fire_by(store_.next_expiry_ns());
    });
  };
  if (store_.prepare(id, finish)) finish(nullptr);
  return std::nullopt;
}

// In order of arrival. Once one has failed, those that want as much of the same are not tried.
void Service::retry_waiting() {
  std::map<std::pair<Placement, uint8_t>, uint64_t> too_much;
  waiting_.remove_if([&](auto& waiter) {
    Creation& creation = waiter.first;
    const Allocation& wanted = waiter.second;
    uint64_t& limit = too_much.try_emplace({wanted.placement, wanted.device}, UINT64_MAX).first->second;
    if (wanted.bytes >= limit && now_ns() < creation.deadline_ns) return false;
    bool answered = true;
    connections_.attempt(creation.connection, [&] { answered = !try_create(creation); });
    if (!answered) limit = wanted.bytes;
    return answered;
  });
  store_.registry().set(Counter::kSpaceWaiters, waiting_.size());
}

void Service::closed(uint64_t connection) {
  features_.withdraw(connection);
  waiting_.remove_if([&](const auto& waiter) { return waiter.first.connection == connection; });
  store_.registry().set(Counter::kSpaceWaiters, waiting_.size());
  schedule(kEagerSweep);
}

void Service::sweep() {
  store_.sweep();
  retry_waiting();
  // A sweep is also the heartbeat that tells clients with unanswered requests that the daemon is at work.
  const uint64_t longest = !waiting_.empty()                                        ? kEagerSweep
                           : store_.needs_sweeps() || connections_.any_unanswered() ? kBusySweep
                                                                                    : kIdleSweep;
  interval_ns_ *= 2;
  schedule(longest);
}

void Service::schedule(uint64_t interval_ns) {
  interval_ns_ = std::min(interval_ns_, interval_ns);
  const uint64_t due = std::min(now_ns() + interval_ns_, store_.next_expiry_ns());
  sweep_timer_.fire_by(std::max(due, store_.next_cheap_scan_ns()));
}

}  // namespace shmt
