#include "gateway/fetching.hpp"

#include "libshm/base/user_text.hpp"

namespace shmt::gateway {
namespace {

constexpr size_t kMaxOutgoingLinks = 32;
constexpr uint64_t kMaxClientConnections = 4096;

// One request of a client.
class Fetching {
 public:
  Fetching(Gateway& gateway, OutgoingLinks& links, Conversation& client, Fetch request)
      : gateway_(gateway), links_(links), client_(client), request_(std::move(request)) {}

  void run() {
    const Slot slot(gateway_.figures.fetches, gateway_.max_transfers,
                    "fetches at once (see --max-transfers)");
    try {
      receive(ask());
      if (request_.is_take) commit();
    } catch (const Refusal&) {
      keep_link();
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
    receive_into(await_client<Receive>(), found.tensors, layout);
    finish_copy(found, Whole{});
  }

  // The lease keeps the draft's memory from others while the carrier may write there, even if the client
  // dies.
  void receive_into(const Receive& draft, const std::vector<TensorSpec>& tensors,
                    const ObjectLayout& layout) {
    gateway_.daemon.session()->notice_deletion();
    const std::shared_ptr<Session> session = gateway_.daemon.session();
    const RegistryView& registry = session->registry();
    const auto check_is_there = [&] {
      if (draft.instance != registry.header().instance || registry.state(draft.id) != State::kDraft)
        fail(SHMT_UNAVAILABLE, "the memory for the copy was taken away");
    };
    check_is_there();  // only an id of this registry may be leased
    const Lease lease(session, draft.id);
    check_is_there();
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
  }

  void finish_copy(const Found& found, const auto& news) {
    ++gateway_.figures.received_transfers;
    gateway_.figures.received_bytes += bytes_of(found.tensors);
    if (!request_.is_take) keep_link();  // first, so that the client's next request finds it
    client_.send(news);
  }

  void commit() {
    link_->control().send(await_client<Commit>());
    const auto verdict = link_->await<Verdict>(attend_client_);
    keep_link();
    client_.send(verdict);
  }

  template <typename Message>
  Message await_client() {
    try {
      return client_.await<Message>([&] { link_->attend(); });
    } catch (const Refusal& refusal) {
      throw Error(refusal);  // only the peer's leaves the link in order
    }
  }

  void keep_link() { links_.keep(request_.node, std::move(link_)); }

  Gateway& gateway_;
  OutgoingLinks& links_;
  Conversation& client_;
  Fetch request_;
  std::unique_ptr<Link> link_;
  Meanwhile attend_client_ = [this] {
    client_.read();
    client_.check_open();
    client_.keep_alive();
  };
};

}  // namespace

void serve_client(Gateway& gateway, OutgoingLinks& links, int socket) noexcept {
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
      Fetching(gateway, links, client, request).run();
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
