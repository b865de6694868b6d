// The operations behind the C API.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "libshm/remote/fetch.hpp"

namespace shmt {

inline constexpr uint64_t kDefaultDaemonTimeout = 10 * kSecond;

// Why the key's writer has failed, if somebody has said so.
std::optional<std::string> reason_for_failure(const RegistryView& registry, std::string_view key);

class Client {
 public:
  explicit Client(std::string_view socket, uint64_t daemon_timeout_ns = kDefaultDaemonTimeout);

  const std::string& socket() const { return socket_; }
  // Attaches anew if the instance was replaced, or if a fork left this process without a lease table.
  std::shared_ptr<Session> session();

  enum class Accept { kSealed, kSealedOrOpen, kQueue };
  // With a `claimant`, also what is claimed for that node.
  std::shared_ptr<const Held> get(std::string_view key, Wait& wait, Accept accept = Accept::kSealed,
                                  uint64_t claimant = 0);
  std::shared_ptr<const Held> take(std::string_view key, Wait& wait);

  std::shared_ptr<const Held> fetch(gateway::Fetch request, const Wait& wait) {
    return fetcher_.fetch(session(), std::move(request), wait);
  }
  // Nothing if the request is a prefetch and the result is not there yet.
  std::shared_ptr<const Held> compute(const ComputeRequest& request, int fd, Wait& wait);

  void remove(std::string_view key, std::optional<uint64_t> id = std::nullopt);
  void fail_key(std::string_view key, std::string_view reason, uint64_t ttl_ns);
  void touch(std::string_view key, uint64_t ttl_ns);
  void tie(std::string_view key);
  bool contains(std::string_view key);
  std::vector<std::string> list(std::string_view prefix);

 private:
  std::string socket_;
  uint64_t daemon_timeout_ns_;
  Fetcher fetcher_{socket_, daemon_timeout_ns_};
  std::shared_ptr<Session> session_;  // under process_mutex()
};

}  // namespace shmt
