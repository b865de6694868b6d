#include "daemon/sockets/connections.hpp"

#include "daemon/sockets/closing.hpp"
#include "libshm/base/clock.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

// A message may quote a request, and a reply must fit the socket.
constexpr size_t kMaxErrorBytes = 16 * kKiB;
constexpr uint64_t kFrameTime = 10 * kSecond;
constexpr uint64_t kAcceptPause = 100 * kMillisecond;
// A client keeps a connection, and has one more for each further call in flight.
constexpr size_t kMaxConnections = 2 * kMaxClients;
constexpr size_t kMaxConnectionsPerProcess = 2 * kMaxClientsPerProcess;

}  // namespace

Connections::Connections(EventLoop& loop, Executor& files, uint64_t instance, Handlers handlers)
    : loop_(loop), files_(files), instance_(instance), handlers_(std::move(handlers)), timer_(loop, [this] {
        on_timer();
      }) {}

void Connections::listen(UniqueFd listener) {
  listener_ = std::move(listener);
  listener_watch_.emplace(loop_, listener_.get(), [this] { accept(); });
}

void Connections::accept() {
  UniqueFd socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (socket) return add(std::move(socket));
  if (errno == EAGAIN || errno == ECONNABORTED) return;
  // Out of descriptors: the listener stays readable, so rest instead of spinning.
  listener_watch_->enable(false);
  timer_.fire_by(now_ns() + kAcceptPause);
}

void Connections::add(UniqueFd socket) {
  const uint64_t connection = ++last_connection_;
  Peer& peer = peers_[connection];
  peer.socket = std::move(socket);
  socklen_t size = sizeof peer.credentials;
  const bool known = getsockopt(peer.socket.get(), SOL_SOCKET, SO_PEERCRED, &peer.credentials, &size) == 0;
  const pid_t pid = peer.credentials.pid;  // 0 for a process outside this PID namespace
  const size_t own = ++per_process_[pid];
  try {
    if (!known) fail_errno("cannot tell who is connecting");
    if (peers_.size() > kMaxConnections || (pid != 0 && own > kMaxConnectionsPerProcess)) {
      fail(SHMT_FULL, "the daemon has too many connections; the limits are {} in all and {} for one process",
           kMaxConnections, kMaxConnectionsPerProcess);
    }
    peer.watch.emplace(loop_, peer.socket.get(), [this, connection] { read(connection); });
  } catch (const Error& error) {
    refuse(connection, error);
    close(connection);
  }
}

void Connections::read(uint64_t connection) {
  Peer& peer = peers_.at(connection);
  auto progress = FrameReader::Progress::kClosed;
  try {
    progress = peer.reader.read(peer.socket.get());
    if (peer.unanswered && peer.reader.started()) {
      fail(SHMT_INVALID_ARGUMENT, "a message came before the last was answered");
    }
  } catch (const Error& error) {
    refuse(connection, error);
    progress = FrameReader::Progress::kClosed;
  }
  if (progress == FrameReader::Progress::kClosed) return close(connection);
  if (progress == FrameReader::Progress::kPartial) {
    if (peer.reader.started())
      timer_.fire_by(unfinished_.emplace(connection, now_ns() + kFrameTime).first->second);
    return;
  }

  unfinished_.erase(connection);
  peer.unanswered = true;
  ++unanswered_;
  const Request request{connection, peer.credentials, peer.reader.header(), peer.reader.body(),
                        closed_off_loop(files_, std::exchange(peer.reader.fds, {}))};
  attempt(connection, [&] { handlers_.request(request); });
  peer.reader.clear();
}

void Connections::attempt(uint64_t connection, const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    refuse(connection, error);
  } catch (const std::exception& error) {
    refuse(connection, Error(SHMT_UNAVAILABLE, "the daemon failed: " + printable(error.what())));
  }
}

void Connections::reply(uint64_t connection, const Reply& reply, std::span<const int> fds) {
  send(connection, SHMT_OK, reply, fds);
}

void Connections::refuse(uint64_t connection, const Error& error) {
  send(connection, error.status(), {0, printable(std::string_view(error.what()).substr(0, kMaxErrorBytes))},
       {});
}

void Connections::refuse(uint64_t connection, const std::exception_ptr& failure) {
  attempt(connection, [&] { std::rethrow_exception(failure); });
}

void Connections::send(uint64_t connection, shmt_status status, const Reply& reply,
                       std::span<const int> fds) {
  const auto found = peers_.find(connection);
  if (found == peers_.end()) return;
  Peer& peer = found->second;
  if (std::exchange(peer.unanswered, false)) --unanswered_;
  const std::string frame =
      encode_frame({.code = static_cast<uint16_t>(status), .instance = instance_}, reply);
  // A reply fits the buffer of any peer that has read the one before. The hang-up closes the others next
  // turn.
  try {
    if (send_some(peer.socket.get(), frame, fds) == static_cast<ssize_t>(frame.size())) return;
  } catch (const Error&) {
  }
  shutdown(peer.socket.get(), SHUT_RDWR);
}

void Connections::close(uint64_t connection) {
  Peer& peer = peers_.at(connection);
  closed_off_loop(files_, std::exchange(peer.reader.fds, {}));
  if (peer.unanswered) --unanswered_;
  if (--per_process_[peer.credentials.pid] == 0) per_process_.erase(peer.credentials.pid);
  unfinished_.erase(connection);
  peers_.erase(connection);
  handlers_.closed(connection);
}

void Connections::on_timer() {
  if (listener_watch_) listener_watch_->enable(true);
  // With no reply, so that a client which was only stopped sends its request again.
  for (const auto& [connection, deadline] : std::map(unfinished_)) {
    if (deadline <= now_ns()) {
      close(connection);
    } else {
      timer_.fire_by(deadline);
    }
  }
}

}  // namespace shmt
