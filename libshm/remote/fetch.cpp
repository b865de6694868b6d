#include "libshm/remote/fetch.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/client/draft.hpp"
#include "libshm/format/meta.hpp"
#include "libshm/remote/conversation.hpp"

namespace shmt {
namespace {

constexpr const char* kLocalGateway = "this node's gateway";
constexpr size_t kMaxIdleGatewayConnections = 8;
constexpr size_t kMaxNodeBytes = 300;

// Its record has the key that was asked for.
class FetchedObject : public PoolObject {
 public:
  FetchedObject(Session& session, const Entry& entry, std::vector<std::byte> own_record)
      : PoolObject(session, entry.offset, entry.bytes), record(std::move(own_record)) {}

  const std::vector<std::byte> record;
};

// One attempt, which a taker that loses its object to another repeats.
class Transfer {
 public:
  Transfer(const std::shared_ptr<Session>& session, gateway::Conversation& gateway,
           const gateway::Fetch& request, const Wait& wait)
      : session_(session), gateway_(gateway), request_(request), wait_(wait) {}

  std::shared_ptr<const Held> run() {
    gateway_.send(request_);
    std::shared_ptr<const Held> copy = store_attentively(await<gateway::Found>());
    return !request_.is_take || commit() ? copy : nullptr;
  }

 private:
  void look_for_answer() {
    comes_soon([&] {
      gateway_.read();
      return gateway_.peek().has_value();
    });
  }

  template <typename Message>
  Message await(uint64_t bytes = 0) {
    look_for_answer();
    Wait wait(kForever, work_ns_for(bytes));
    return gateway_.await<Message>([&] { wait.slice(); });
  }

  // The wait for room may be long, and the other node holds its object only for a client that shows life.
  std::shared_ptr<const Held> store_attentively(gateway::Found found) {
    try {
      const WhileWaiting attending([&] {
        gateway_.keep_alive();
        gateway_.read();
        gateway_.throw_if_over();
      });
      return store(std::move(found));
    } catch (const Error& error) {
      if (error.status() == SHMT_INTERRUPTED) gateway_.throw_if_over();
      throw;
    }
  }

  std::shared_ptr<const Held> store(gateway::Found found) {
    const ObjectLayout layout = lay_out(found.tensors, Kind::kTensors);
    auto record = encode_record(request_.key, found.tensors, layout, checked_meta(found.meta),
                                checked_nesting(found.nesting));
    NewObject copy{.key = text("{}{:016x}", kFetchedPrefix, random_u64()),
                   .rule = KeyRule::kPrivate,
                   .contents = {std::move(found.tensors)}};
    std::optional<Lease> ticket;
    Lease lease = found.content.empty() ? receive({std::move(copy), {}, wait_.left_ns()}, layout)
                                        : put({std::move(copy), wait_.left_ns(), std::move(found.content)},
                                              ticket.emplace(Lease::new_ticket(session_)));
    const Entry& entry = session_->registry().entry(lease.value());
    auto memory = std::make_unique<FetchedObject>(*session_, entry, std::move(record));
    const RecordView view(memory->record, entry.bytes);
    auto held = std::make_shared<Held>(std::move(lease), entry, view, std::move(memory));
    if (ticket) held->ticket.emplace(std::move(*ticket));
    return held;
  }

  // The object has ended by the time of the reply, and the ticket keeps it.
  Lease put(const InlinePutRequest& request, const Lease& ticket) {
    Wait wait(kForever);
    return {session_, session_->call(request, {.ticket = ticket.value(), .wait = &wait}).id};
  }

  Lease receive(ReserveRequest request, const ObjectLayout& layout) {
    Draft draft(session_, std::move(request));
    Lease lease(session_, draft.id());
    if (layout.bytes > 0) {
      gateway_.send(gateway::Receive{session_->registry().header().instance, draft.id()});
      await<gateway::Whole>(layout.bytes);
    }
    draft.seal();
    return lease;
  }

  // Nothing interrupts it: a take that has won returns.
  bool commit() {
    gateway_.send(gateway::Commit{});
    try {
      look_for_answer();
      return gateway_.await<gateway::Verdict>().has_won;
    } catch (const Error& error) {
      if (error.status() != SHMT_UNAVAILABLE) throw;
      fail(SHMT_UNAVAILABLE, "{}, at the last step of a take: {} may have been ended", error.what(),
           quote(request_.key));
    }
  }

  const std::shared_ptr<Session>& session_;
  gateway::Conversation& gateway_;
  const gateway::Fetch& request_;
  const Wait& wait_;
};

}  // namespace

Fetcher::Fetcher(const std::string& daemon_socket, uint64_t daemon_timeout_ns)
    : socket_(gateway_socket_path(daemon_socket)), patience_ns_(std::max(daemon_timeout_ns, kSecond)) {}

ProcessFd Fetcher::connect() {
  while (true) {
    std::unique_lock lock(process_mutex());
    if (idle_.empty()) break;
    ProcessFd connection = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    pollfd hangup{connection.get(), POLLIN, 0};
    if (connection.get() >= 0 && poll(&hangup, 1, 0) == 0) return connection;
  }
  const sockaddr_un address = socket_address(socket_);
  ProcessFd connection(
      [] { return UniqueFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)); });
  if (::connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return connection;
  if (errno == ENOENT || errno == ECONNREFUSED)
    fail(SHMT_UNAVAILABLE, "no local gateway listens at {} (start shm-gateway on this node too)",
         quote(socket_));
  fail_errno("cannot connect to {} at {}", kLocalGateway, quote(socket_));
}

void Fetcher::keep(ProcessFd connection) {
  const std::lock_guard lock(process_mutex());
  if (idle_.size() < kMaxIdleGatewayConnections) idle_.push_back(std::move(connection));
}

std::shared_ptr<const Held> Fetcher::fetch(const std::shared_ptr<Session>& session, gateway::Fetch request,
                                           const Wait& wait) {
  check_key(request.key);
  if (request.node.size() > kMaxNodeBytes)
    fail(SHMT_INVALID_ARGUMENT, "the node's name has over {} bytes", kMaxNodeBytes);
  try {
    ProcessFd connection = connect();
    gateway::ByteStream stream(connection.get());
    gateway::Conversation gateway(stream, kLocalGateway, patience_ns_);
    while (true) {
      if (auto held = Transfer(session, gateway, request, wait).run()) {
        keep(std::move(connection));
        return held;
      }
      request.wait_ns = wait.left_ns();
    }
  } catch (const Error& error) {
    fail(error.status(), "node {}: {}", quote(request.node), error.what());
  }
}

std::string Fetcher::metrics() {
  const ProcessFd connection = connect();
  gateway::ByteStream stream(connection.get());
  gateway::Conversation gateway(stream, kLocalGateway, patience_ns_);
  gateway.send(gateway::Metrics{});
  return gateway.await<gateway::Metrics>().text;
}

}  // namespace shmt
