#include "gateway/addresses.hpp"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <charconv>
#include <memory>
#include <thread>

#include "libshm/base/user_text.hpp"
#include "libshm/format/names.hpp"
#include "libshm/remote/conversation.hpp"

namespace shmt::gateway {
namespace {

constexpr uint64_t kConnectTime = 5 * kSecond;

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses resolve(const std::string& node) {
  const size_t colon = node.rfind(':');
  std::string host = node.substr(0, colon);
  const std::string port = colon == std::string::npos ? "" : node.substr(colon + 1);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  uint16_t number = 0;
  const char* const end = port.data() + port.size();
  if (std::from_chars(port.data(), end, number).ptr != end || number == 0 || host.empty())
    fail(SHMT_INVALID_ARGUMENT, "{} is not HOST:PORT, such as 10.0.0.5:7421", quote(node));
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); error != 0)
    fail(SHMT_UNAVAILABLE, "cannot find the host {}: {}", quote(host), gai_strerror(error));
  return {found, freeaddrinfo};
}

UniqueFd new_socket(int family) {
  UniqueFd fd(socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!fd) fail_errno("cannot make a socket");
  const int on = 1;
  if (family != AF_UNIX)
    setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);  // accepted ones inherit it
  return fd;
}

// Empty for what is no internet address.
std::string host_of(const sockaddr* address) {
  std::array<char, NI_MAXHOST> host{};
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) return "";
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

// Empty if none has the address.
std::string interface_with(const sockaddr* address) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) fail_errno("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> all(first, freeifaddrs);
  const std::string host = host_of(address);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    if (host_of(each->ifa_addr) == host) return each->ifa_name;
  }
  return host.starts_with("127.") ? "lo" : "";
}

// 0, or why not.
int await_connection(int socket, const std::function<void()>& meanwhile) {
  pollfd watch{socket, POLLOUT, 0};
  for (const uint64_t deadline = now_ns() + kConnectTime; poll(&watch, 1, kGlanceMs) <= 0; meanwhile()) {
    if (now_ns() > deadline) return ETIMEDOUT;
  }
  int error = 0;
  socklen_t size = sizeof error;
  getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

}  // namespace

Listener listen_for_peers(const std::string& node) {
  const Addresses addresses = resolve(node);
  for (const addrinfo* each = addresses.get(); each != nullptr; each = each->ai_next) {
    Listener listener{new_socket(each->ai_family), interface_with(each->ai_addr)};
    if (listener.interface.empty()) continue;
    const int on = 1, fd = listener.socket.get();
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(fd, each->ai_addr, each->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0)
      fail_errno("cannot listen at {}", quote(node));
    return listener;
  }
  fail(SHMT_INVALID_ARGUMENT,
       "no interface of this node has the address {} (name the one that other nodes are to use)",
       quote(node));
}

UniqueFd connect_to_peer(const std::string& node, const std::function<void()>& meanwhile) {
  const Addresses addresses = resolve(node);
  int error = 0;
  for (const addrinfo* each = addresses.get(); each != nullptr; each = each->ai_next) {
    UniqueFd fd = new_socket(each->ai_family);
    error = connect(fd.get(), each->ai_addr, each->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) error = await_connection(fd.get(), meanwhile);
    if (error == 0) return fd;
  }
  fail(SHMT_UNAVAILABLE, "cannot connect to its gateway: {}", std::generic_category().message(error));
}

UniqueFd listen_for_clients(const std::string& daemon_socket) {
  const std::string path = gateway_socket_path(daemon_socket);
  const sockaddr_un address = socket_address(path);
  const auto* plain = reinterpret_cast<const sockaddr*>(&address);
  if (connect(new_socket(AF_UNIX).get(), plain, sizeof address) == 0)
    fail(SHMT_ALREADY_EXISTS, "another gateway is running at {}", quote(path));
  struct stat status {};
  if (lstat(path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode)) unlink(path.c_str());
  UniqueFd fd = new_socket(AF_UNIX);
  // Nobody can connect before listen(), by when it has its owner and mode.
  if (stat(daemon_socket.c_str(), &status) != 0 || bind(fd.get(), plain, sizeof address) != 0 ||
      chown(path.c_str(), geteuid() == 0 ? status.st_uid : geteuid(), status.st_gid) != 0 ||
      chmod(path.c_str(), status.st_mode & 0777) != 0 || listen(fd.get(), SOMAXCONN) != 0) {
    fail_errno("cannot listen at {}", quote(path));
  }
  return fd;
}

UniqueFd accept_from(int listener) {
  UniqueFd fd(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  // Out of descriptors: the listener stays readable, so rest instead of spinning.
  if (!fd && (errno == EMFILE || errno == ENFILE))
    std::this_thread::sleep_for(std::chrono::milliseconds(kGlanceMs));
  return fd;
}

std::string peer_name(int socket) {
  sockaddr_storage address{};
  socklen_t size = sizeof address;
  getpeername(socket, reinterpret_cast<sockaddr*>(&address), &size);
  return host_of(reinterpret_cast<const sockaddr*>(&address));
}

}  // namespace shmt::gateway
