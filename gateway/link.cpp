#include "gateway/link.hpp"

#include <poll.h>

#include "libshm/base/user_text.hpp"
#include "libshm/process/wait.hpp"

namespace shmt::gateway {
namespace {

// A transfer shows that it moves by finishing pieces. Several are under way, so that the wire never waits.
constexpr size_t kPiecesAtOnce = 32;

}  // namespace

void Link::open(const UcxContext& context, Side side, const Meanwhile& meanwhile) {
  control_.send(ucx_.emplace(context).own_endpoint());
  const auto peer = await<Endpoint>(meanwhile);
  // A send counts as finished once UCX has copied it, and its last bytes may have yet to leave.
  control_.set_side_work([this] {
    int events = -1;
    while (ucx_ && events < 0) events = ucx_->progress() ? -1 : ucx_->arm();
    return events;
  });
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
}

void Link::attend() {
  control_.read();
  control_.check_open();
  control_.check_not_silent();
  control_.keep_alive();
}

void Link::carry(const Buffers& buffers, bool is_sending, const Meanwhile& meanwhile) {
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

void Link::glance_if_due(const Meanwhile& meanwhile) {
  const uint64_t now = now_ns();
  if (now - glanced_ns_ < kGlanceMs * kMillisecond) return;
  glanced_ns_ = now;
  attend();
  meanwhile();
}

void Link::work_until(size_t unfinished, const Meanwhile& meanwhile) {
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

}  // namespace shmt::gateway
