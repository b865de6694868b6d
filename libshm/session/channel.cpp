#include "libshm/session/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <thread>

#include "libshm/base/clock.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/process/wait.hpp"
#include "libshm/session/find_daemon.hpp"

namespace shmt {
namespace {

constexpr size_t kMaxIdleConnections = 8;
constexpr uint64_t kRetryPause = 2 * kMillisecond;

// An empty descriptor means "try again".
ProcessFd connect_to(const std::string& path, Channel::IfAbsent if_absent) {
  const sockaddr_un address = socket_address(path);
  ProcessFd connection([] {
    UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!fd) fail_errno("cannot make a socket");
    return fd;
  });
  if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return connection;
  }
  if (errno == EACCES) {
    fail(SHMT_PERMISSION_DENIED, "this user may not use the daemon at {} (join its group)", quote(path));
  }
  const bool absent = errno == ENOENT || errno == ECONNREFUSED;
  if (absent && if_absent == Channel::IfAbsent::kFail) {
    fail(SHMT_UNAVAILABLE, "no daemon listens at {} (start shmtensord, or set SHMTENSOR_SOCKET)",
         quote(path));
  }
  if (!absent && errno != EAGAIN) fail_errno("cannot connect to {}", quote(path));
  return {};
}

bool becomes_ready(int fd, short event, uint64_t slice_ns) {
  pollfd watch{fd, event, 0};
  return poll(&watch, 1, static_cast<int>(round_up(slice_ns, kMillisecond) / kMillisecond)) > 0;
}

void send_frame(int connection, std::string_view frame, int fd, const Channel::NextSlice& next_slice) {
  std::span<const int> fds(&fd, fd >= 0 ? 1 : 0);
  while (true) {
    const ssize_t sent = send_some(connection, frame, fds);
    // A daemon that hung up may have said why, which the read that follows finds out.
    if (sent < 0 || static_cast<size_t>(sent) == frame.size()) return;
    frame.remove_prefix(static_cast<size_t>(sent));
    if (sent > 0) fds = {};
    becomes_ready(connection, POLLOUT, next_slice());
  }
}

// False if the connection broke first.
bool receive(int connection, bool expect_table, bool spin, const Channel::NextSlice& next_slice,
             ReceivedReply& reply) {
  FrameReader reader;
  auto progress = FrameReader::Progress::kPartial;
  const auto has_come = [&] {
    if (expect_table && reader.fds.empty()) {
      reply.table_lock = ProcessFd([&] {
        progress = reader.read(connection);
        return reader.fds.size() == 2 ? std::move(reader.fds[1]) : UniqueFd();
      });
    } else {
      progress = reader.read(connection);
    }
    return progress != FrameReader::Progress::kPartial;
  };
  if (!spin || !comes_soon(has_come)) {
    while (!becomes_ready(connection, POLLIN, next_slice()) || !has_come()) continue;
  }
  if (progress == FrameReader::Progress::kClosed) return false;
  reply.header = reader.header();
  reply.body = decode<Reply>(reader.body());
  if (!reader.fds.empty()) reply.fd = std::move(reader.fds[0]);
  return true;
}

}  // namespace

void ReceivedReply::throw_if_failed() const {
  if (header.code == SHMT_OK) return;
  throw Error(failure_status(header.code), body.text);
}

ReceivedReply Channel::exchange(std::string frame, int fd, IfAbsent if_absent, const NextSlice& next_slice,
                                bool spin) {
  FrameHeader header;
  std::memcpy(&header, frame.data(), sizeof header);
  ReceivedReply reply;
  while (true) {
    ProcessFd connection = idle_connection();
    if (connection.get() < 0) connection = new_connection(if_absent);
    if (connection.get() >= 0) {
      send_frame(connection.get(), frame, fd, next_slice);
      if (receive(connection.get(), header.code == uint16_t(Op::kAttach), spin, next_slice, reply)) {
        keep(std::move(connection));
        return reply;
      }
      reply.repeated = true;
      header.repeated = 1;
      std::memcpy(frame.data(), &header, sizeof header);
    }
    std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(kRetryPause, next_slice())));
  }
}

ProcessFd Channel::new_connection(IfAbsent if_absent) const {
  if (!is_on_demand_) return connect_to(socket_, if_absent);
  ProcessFd connection = connect_to(socket_, IfAbsent::kWait);
  if (connection.get() < 0) {
    start_on_demand_daemon();
    connection = connect_to(socket_, IfAbsent::kWait);
  }
  if (connection.get() >= 0) check_on_demand_peer(connection.get());
  return connection;
}

ProcessFd Channel::idle_connection() {
  const std::lock_guard lock(process_mutex());
  if (idle_.empty()) return {};
  ProcessFd connection = std::move(idle_.back());
  idle_.pop_back();
  return connection;
}

void Channel::keep(ProcessFd connection) {
  const std::lock_guard lock(process_mutex());
  if (idle_.size() < kMaxIdleConnections) idle_.push_back(std::move(connection));
}

}  // namespace shmt
