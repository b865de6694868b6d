#include "daemon/sockets/socket_claim.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include <filesystem>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/names.hpp"
#include "libshm/format/segment.hpp"
#include "libshm/wire/frame.hpp"

namespace shmt {
namespace {

namespace fs = std::filesystem;

UniqueFd new_socket(int type) {
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) fail_errno("cannot make a socket");
  return fd;
}

// Connecting with the wrong type tells whether a socket is bound, without waking a service that systemd would
// start for it.
bool is_bound(const std::string& path) {
  const sockaddr_un address = socket_address(path);
  const UniqueFd probe = new_socket(SOCK_DGRAM);
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
         errno != ECONNREFUSED;
}

}  // namespace

SocketClaim::SocketClaim(std::string socket) : socket_(std::move(socket)) {
  socket_address(unready_path());
  const fs::path folder = fs::path(socket_).parent_path();
  std::error_code error;
  made_folder_ = fs::create_directories(folder, error);
  if (error) throw_system_error(error.value(), text("cannot make the folder {}", quote(folder.native())));

  // A daemon that stops unlinks the file, so a lock counts only if its file still has the name.
  for (struct stat status{}; status.st_nlink == 0; fstat(lock_.get(), &status)) {
    lock_.reset(open(claim_path(socket_).c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!lock_) fail_errno("cannot open {} (choose another --socket)", quote(claim_path(socket_)));
    if (!try_lock_after_kill(lock_.get()))
      fail(SHMT_ALREADY_EXISTS, "another daemon is running at {}", quote(socket_));
  }
}

SocketClaim::~SocketClaim() {
  if (listening_) unlink(socket_.c_str());
  unlink(claim_path(socket_).c_str());
  if (made_folder_) rmdir(fs::path(socket_).parent_path().c_str());
}

void SocketClaim::remove_stale_socket() const {
  if (fs::is_socket(unready_path())) unlink(unready_path().c_str());
  const fs::file_type type = fs::symlink_status(socket_).type();
  if (type == fs::file_type::not_found) return;
  if (type != fs::file_type::socket) {
    fail(SHMT_ALREADY_EXISTS, "{} exists and is not a socket (choose another --socket)", quote(socket_));
  }
  if (is_bound(socket_)) fail(SHMT_ALREADY_EXISTS, "another program listens at {}", quote(socket_));
  unlink(socket_.c_str());
}

UniqueFd SocketClaim::listen(std::optional<gid_t> group) {
  remove_stale_socket();
  UniqueFd listener = new_socket(SOCK_STREAM);
  // Bound and then renamed, so that a member who reconnects never finds it before it has its group.
  const std::string unready = unready_path();
  const sockaddr_un address = socket_address(unready);
  listening_ = bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
               (!group || chown(unready.c_str(), static_cast<uid_t>(-1), *group) == 0) &&
               chmod(unready.c_str(), group ? 0660 : 0600) == 0 && ::listen(listener.get(), SOMAXCONN) == 0 &&
               rename(unready.c_str(), socket_.c_str()) == 0;
  if (!listening_) {
    const int error = errno;
    unlink(unready.c_str());
    throw_system_error(error, text("cannot listen at {}", quote(socket_)));
  }
  return listener;
}

void SocketClaim::link_registry(const std::string& segment) const {
  const std::string link = registry_link_path(socket_);
  std::error_code absent;
  if (fs::read_symlink(link, absent) == segment_path(segment)) return;
  unlink_registry();
  if (symlink(segment_path(segment).c_str(), link.c_str()) != 0) fail_errno("cannot make {}", quote(link));
}

void SocketClaim::unlink_registry() const {
  const std::string link = registry_link_path(socket_);
  if (fs::is_symlink(link)) unlink(link.c_str());
}

ActivatedSocket activated_socket() {
  if (sd_listen_fds(1) < 1) return {};
  UniqueFd fd(SD_LISTEN_FDS_START);
  sockaddr_un address{};
  socklen_t size = sizeof address - 1;
  if (sd_is_socket_unix(fd.get(), SOCK_STREAM, 1, nullptr, 0) <= 0 ||
      getsockname(fd.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
      address.sun_path[0] != '/') {
    fail(SHMT_INVALID_ARGUMENT, "the socket that systemd passed is not ListenStream= with a path");
  }
  fcntl(fd.get(), F_SETFL, O_NONBLOCK);
  return {std::move(fd), address.sun_path};
}

}  // namespace shmt
