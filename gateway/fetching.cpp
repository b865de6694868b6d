#include "gateway/fetching.hpp"

#include "libshm/base/scope_exit.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt::gateway {
namespace {

constexpr uint64_t kMaxClientConnections = 4096;

// One request of a client.
class Fetching {
 public:
  Fetching(Gateway& gateway, OutgoingLinks& links, Receipts& receipts, Conversation& client, Fetch request)
      : gateway_(gateway),
        links_(links),
        receipts_(receipts),
        client_(client),
        request_(std::move(request)) {}

  void run() {
    slot_.emplace(gateway_.figures.fetches, gateway_.max_transfers, "fetches at once (see --max-transfers)");
    std::optional<Original> unsettled;
    const ScopeExit confirm_later([&] {
      if (unsettled) receipts_.confirm_later(*unsettled);
    });
    try {
      const Found found = ask();
      if (request_.is_take) unsettled = found.original;
      receive(found);
      if (request_.is_take && (next_of_client() != Op::kCommit || commit())) settle(found.original);
      unsettled.reset();
    } catch (const Refusal&) {
      finish();
      throw;
    }
  }

 private:
  Found ask() {
    Found found;
    links_.ask(request_.node, link_, attend_client_, [&] {
      link_->control().send(request_);
      found = link_->await<Found>(attend_client_);
    });
    return found;
  }

  void receive(const Found& found) {
    const ObjectLayout layout = lay_out(found.tensors, Kind::kTensors);
    if (layout.bytes <= kMaxInlineBytes) return finish_copy(found, found);
    client_.send(found);
    if (next_of_client() == Op::kSettle && request_.is_take) return;
    if (receive_into(client_.take<Receive>(), found.tensors, layout)) return finish_copy(found, Whole{});
    client_.send(Failure{SHMT_ABORTED, "another taker on this node came first"});
  }

  // The lease keeps the draft's memory from others while the carrier may write there, even if the client
  // dies. False for a taker whose draft has been aborted.
  bool receive_into(const Receive& draft, const std::vector<TensorSpec>& tensors,
                    const ObjectLayout& layout) {
    gateway_.daemon.session()->notice_deletion();
    const std::shared_ptr<Session> session = gateway_.daemon.session();
    const RegistryView& registry = session->registry();
    const auto is_there = [&] {
      const State state =
          draft.instance == registry.header().instance ? registry.state(draft.id) : State::kFree;
      if (state != State::kDraft && !(state == State::kAborted && request_.is_take))
        fail(SHMT_UNAVAILABLE, "the memory for the copy was taken away");
      return state == State::kDraft;
    };
    if (!is_there()) return false;  // only an id of this registry may be leased
    const Lease lease(session, draft.id);
    if (!is_there()) return false;
    const Entry& entry = registry.entry(draft.id);
    if (entry.placement != Placement::kPool || entry.bytes != layout.bytes ||
        !registry.record(entry).key().starts_with(kFetchedPrefix))
      fail(SHMT_INVALID_ARGUMENT, "that draft is not one for this copy");
    std::byte* const start = session->writable_pool().at(entry.offset, entry.bytes);
    Buffers buffers;
    for (size_t i = 0; i < tensors.size(); ++i)
      buffers.emplace_back(start + layout.offsets[i], tensors[i].nbytes());
    link_->control().send(Receive{});
    link_->carrier().receive(buffers, attend_client_);
    link_->await<Whole>(attend_client_);
    return true;
  }

  void finish_copy(const Found& found, const auto& news) {
    ++gateway_.figures.received_transfers;
    gateway_.figures.received_bytes += bytes_of(found.tensors);
    if (!request_.is_take) finish();  // first, so that the client's next request finds the link
    client_.send(news);
  }

  // Whether the original is claimed for this node.
  bool commit() {
    link_->control().send(client_.take<Commit>());
    const auto verdict = link_->await<Verdict>(attend_client_);
    if (!verdict.has_won) finish();
    client_.send(verdict);
    return verdict.has_won;
  }

  void settle(const Original& original) {
    next_of_client();
    client_.take<Settle>();
    link_->control().send(receipts_.confirmation_for(original));
    const bool has_ended = link_->await<Confirmed>(attend_client_).has_ended;
    finish();
    client_.send(Settle{});
    if (has_ended) receipts_.remove(original);
  }

  Op next_of_client() {
    const Op next = client_.await_any([&] { link_->attend(); });
    // Not as a Refusal, since only the peer's leaves the link in order.
    if (next == Op::kFailure) fail(SHMT_UNAVAILABLE, "the client has given up");
    return next;
  }

  void finish() {
    links_.keep(request_.node, std::move(link_));
    slot_.reset();
  }

  Gateway& gateway_;
  OutgoingLinks& links_;
  Receipts& receipts_;
  Conversation& client_;
  Fetch request_;
  std::optional<Slot> slot_;
  std::unique_ptr<Link> link_;
  Meanwhile attend_client_ = [this] {
    client_.read();
    client_.check_open();
    client_.keep_alive();
  };
};

}  // namespace

void serve_client(Gateway& gateway, OutgoingLinks& links, Receipts& receipts, int socket) noexcept {
  ByteStream stream(socket);
  Conversation client(stream, "the client");
  std::string node;
  try {
    const Slot slot(gateway.figures.clients, kMaxClientConnections, "connections from clients");
    while (client.await_request(-1)) {
      if (client.peek() == Op::kMetrics) {
        client.take<Metrics>();
        client.send(Metrics{gateway.figures.render()});
        continue;
      }
      const auto request = client.take<Fetch>();
      node = request.node;
      Fetching(gateway, links, receipts, client, request).run();
    }
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    if (ours == nullptr || is_fault(ours->status())) {
      ++gateway.figures.failed_transfers;
      warn(text("a transfer from {} failed: {}", quote(node), error.what()));
    }
    client.end_with(error);
  }
}

}  // namespace shmt::gateway
