#include "libshm/remote/fetch.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/client/draft.hpp"
#include "libshm/format/meta.hpp"
#include "libshm/remote/conversation.hpp"
#include "libshm/remote/receipt.hpp"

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

  // Nothing if it has lost.
  std::shared_ptr<const Held> run() {
    gateway_.send(request_);
    auto found = await<gateway::Found>();
    if (request_.is_take) return take(std::move(found));
    std::shared_ptr<const Held> copy = store_attentively(std::move(found));
    if (draft_) draft_->seal();
    return copy;
  }

  // After a success: whether the connection is ready for another request.
  bool is_in_order() const { return is_in_order_; }

 private:
  // The steps are in receipt.hpp.
  std::shared_ptr<const Held> take(gateway::Found found) {
    std::shared_ptr<const Held> copy;
    try {
      copy = store_attentively(std::move(found));
      if (!claim_and_deliver()) return nullptr;
    } catch (const Error& error) {
      if (error.status() != SHMT_ALREADY_EXISTS && error.status() != SHMT_ABORTED) throw;
      // Another taker on this node has left its receipt, or has had this one's draft aborted.
      gateway_.send(gateway::Settle{});
      await<gateway::Settle>();
      return nullptr;
    }
    is_in_order_ = settle_briefly();
    return copy;
  }

  bool claim_and_deliver() {
    try {
      gateway_.send(gateway::Commit{});
      if (!await<gateway::Verdict>().has_won) return false;
      draft_.value().seal();
      return true;
    } catch (const Error& error) {
      if (error.status() != SHMT_UNAVAILABLE) throw;
      fail(SHMT_UNAVAILABLE, "{}, at the last step of a take (repeat it: {} may be kept for this node)",
           error.what(), quote(request_.key));
    }
  }

  // Nothing may fail a take that has delivered. If this does not get through, the gateway finds the receipt.
  bool settle_briefly() noexcept {
    try {
      gateway_.send(gateway::Settle{});
      look_for_answer();
      gateway_.await<gateway::Settle>([deadline = now_ns() + CallTimeout::kAnswerTime] {
        if (now_ns() > deadline) fail(SHMT_TIMEOUT, "no answer");
      });
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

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
    if (layout.bytes <= kMaxInlineBytes && found.content.size() != layout.bytes)
      fail(SHMT_UNAVAILABLE, "the bytes that came do not match their object");
    auto record = encode_record(request_.key, found.tensors, layout, checked_meta(found.meta),
                                checked_nesting(found.nesting));
    NewObject copy = name_copy(found.original);
    copy.contents.tensors = std::move(found.tensors);
    std::optional<Lease> ticket;
    Lease lease = request_.is_take || layout.bytes > kMaxInlineBytes
                      ? fill_draft({std::move(copy), {}, wait_.left_ns()}, layout, found.content)
                      : put({std::move(copy), wait_.left_ns(), std::move(found.content)},
                            ticket.emplace(Lease::new_ticket(session_)));
    const Entry& entry = session_->registry().entry(lease.value());
    auto memory = std::make_unique<FetchedObject>(*session_, entry, std::move(record));
    const RecordView view(memory->record, entry.bytes);
    auto held = std::make_shared<Held>(std::move(lease), entry, view, std::move(memory));
    if (ticket) held->ticket.emplace(std::move(*ticket));
    return held;
  }

  NewObject name_copy(const gateway::Original& original) const {
    if (!request_.is_take)
      return {.key = text("{}{:016x}", kFetchedPrefix, random_u64()), .rule = KeyRule::kPrivate};
    return {.key = receipt_key(original),
            .rule = KeyRule::kReceipt,
            .contents = {.nesting = gateway::Receipt{request_.node, original}.to_note()}};
  }

  // The object has ended by the time of the reply, and the ticket keeps it.
  Lease put(const InlinePutRequest& request, const Lease& ticket) {
    Wait wait(kForever);
    return {session_, session_->call(request, {.ticket = ticket.value(), .wait = &wait}).id};
  }

  Lease fill_draft(ReserveRequest request, const ObjectLayout& layout, std::string& content) {
    const uint64_t id = draft_.emplace(session_, std::move(request)).id();
    Lease lease(session_, id);
    if (layout.bytes > kMaxInlineBytes) {
      gateway_.send(gateway::Receive{session_->registry().header().instance, id});
      await<gateway::Whole>(layout.bytes);
    } else if (layout.bytes > 0) {
      write_to_pool(*session_, session_->registry().entry(id).offset, {content.data(), layout.bytes});
    }
    return lease;
  }

  const std::shared_ptr<Session>& session_;
  gateway::Conversation& gateway_;
  const gateway::Fetch& request_;
  const Wait& wait_;
  std::optional<Draft> draft_;
  bool is_in_order_ = true;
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
  request.taker = session->registry().header().instance;
  try {
    ProcessFd connection = connect();
    gateway::ByteStream stream(connection.get());
    gateway::Conversation gateway(stream, kLocalGateway, patience_ns_);
    while (true) {
      Transfer transfer(session, gateway, request, wait);
      if (auto held = transfer.run()) {
        if (transfer.is_in_order()) keep(std::move(connection));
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
