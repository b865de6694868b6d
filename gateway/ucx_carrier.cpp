#include "gateway/ucx_carrier.hpp"

#include <poll.h>
#include <spdlog/spdlog.h>

#include "gateway/ucx.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/process/wait.hpp"

namespace shmt::gateway {
namespace {

// A transfer shows that it moves by finishing pieces. Several are under way, so that the wire never waits.
constexpr size_t kPiecesAtOnce = 32;

class UcxCarrier : public Carrier {
 public:
  // Exchanges UCX's addresses, and tries them.
  UcxCarrier(const UcxContext& context, Link& link, Side side, const Meanwhile& meanwhile);

  void send(const Buffers& buffers, const Meanwhile& meanwhile) override { carry(buffers, true, meanwhile); }
  void receive(const Buffers& buffers, const Meanwhile& meanwhile) override {
    carry(buffers, false, meanwhile);
  }
  // UCX registers every buffer with an RDMA adapter for writing too, which a read-only mapping refuses.
  bool needs_writable_memory() const override { return true; }

 private:
  void carry(const Buffers& buffers, bool is_sending, const Meanwhile& meanwhile);
  void glance_if_due(const Meanwhile& meanwhile);
  // Until at most this many messages are unfinished.
  void work_until(size_t unfinished, const Meanwhile& meanwhile);

  Link& link_;
  std::optional<UcxChannel> ucx_;
};

UcxCarrier::UcxCarrier(const UcxContext& context, Link& link, Side side, const Meanwhile& meanwhile)
    : link_(link) {
  link.control().send(ucx_.emplace(context).own_endpoint());
  const auto peer = link.await<Endpoint>(meanwhile);
  std::byte greeting{}, answer{};
  try {
    ucx_->start_receive({&answer, 1});
    // One after the other: UCX 1.13 can abort if a connection breaks while two that cross are made into one.
    if (side == Side::kListener) work_until(0, meanwhile);
    ucx_->connect(peer);
    ucx_->start_send({&greeting, 1});
    work_until(0, meanwhile);
  } catch (const Error& error) {
    ucx_.reset();
    fail(error.status(), "{} (are UCX's ports open between the nodes?)", error.what());
  }
  // A send counts as finished once UCX has copied it, and its last bytes may have yet to leave.
  link.control().set_side_work([this] {
    int events = -1;
    while (ucx_ && events < 0) events = ucx_->progress() ? -1 : ucx_->arm();
    return events;
  });
}

void UcxCarrier::carry(const Buffers& buffers, bool is_sending, const Meanwhile& meanwhile) {
  try {
    for (const std::span<std::byte> buffer : buffers) {
      for (size_t done = 0; done < buffer.size(); done += kPieceBytes) {
        const auto piece = buffer.subspan(done, std::min(kPieceBytes, buffer.size() - done));
        work_until(kPiecesAtOnce - 1, meanwhile);
        glance_if_due(meanwhile);  // on a fast wire no send has to wait
        is_sending ? ucx_.value().start_send(piece) : ucx_.value().start_receive(piece);
      }
    }
    work_until(0, meanwhile);
  } catch (...) {
    ucx_.reset();
    throw;
  }
}

void UcxCarrier::glance_if_due(const Meanwhile& meanwhile) {
  if (!link_.is_glance_due()) return;
  link_.attend();
  meanwhile();
}

void UcxCarrier::work_until(size_t unfinished, const Meanwhile& meanwhile) {
  UcxChannel& ucx = ucx_.value();
  uint64_t moved_ns = now_ns();
  for (size_t before = ucx.unfinished(); ucx.unfinished() > unfinished;) {
    const bool has_moved = comes_soon([&] { return ucx.progress(); });
    if (const int events = has_moved ? -1 : ucx.arm(); events >= 0) {
      pollfd watch{events, POLLIN, 0};
      poll(&watch, 1, kGlanceMs);
    }
    const uint64_t now = now_ns();
    if (std::exchange(before, ucx.unfinished()) != ucx.unfinished()) moved_ns = now;
    if (ucx.unfinished() > 0) glance_if_due(meanwhile);
    if (now - moved_ns > kPatience)
      fail(SHMT_UNAVAILABLE, "UCX has not moved {} in {} s", human_bytes(kPieceBytes), to_seconds(kPatience));
  }
}

}  // namespace

MakeCarrier start_ucx(const std::string& interface) {
  setlinebuf(stdout);  // UCX logs there
  auto context = std::make_shared<const UcxContext>(interface);
  spdlog::info("UCX {} carries objects on {}, not encrypted", ucp_get_version_string(),
               printable(std::getenv("UCX_NET_DEVICES")));
  return [context = std::move(context)](Link& link, Side side, const Meanwhile& meanwhile) {
    return std::make_unique<UcxCarrier>(*context, link, side, meanwhile);
  };
}

}  // namespace shmt::gateway
