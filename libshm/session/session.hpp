// A client's attachment to one instance: its mappings, its lease table and its connections. It outlasts
// restarts of the daemon, and every lease keeps it alive.
#pragma once

#include <atomic>
#include <memory>
#include <set>

#include "libshm/cuda/session_memory.hpp"
#include "libshm/format/losses.hpp"
#include "libshm/format/names.hpp"
#include "libshm/format/registry_view.hpp"
#include "libshm/process/wait.hpp"
#include "libshm/session/channel.hpp"
#include "libshm/session/held_grants.hpp"
#include "libshm/session/lease_table.hpp"
#include "libshm/session/pool_view.hpp"

namespace shmt {

class Session;

// An id, a ticket or a message's mark in the session's lease table.
class Lease {
 public:
  // The daemon sees the value in any scan that starts after this returns, and everything that it stored
  // before an earlier scan is visible here.
  Lease(std::shared_ptr<Session> session, uint64_t id);
  static Lease new_ticket(std::shared_ptr<Session> session);

  Lease(Lease&&) noexcept = default;
  Lease& operator=(Lease&&) = delete;
  ~Lease();

  // For a ticket. Once it is withdrawn the daemon starts nothing more on its behalf, but its draft stays.
  void withdraw() const noexcept { show(withdrawn(value_)); }
  void renew() const noexcept { show(value_); }
  // Turns a ticket into a lease on an id, which cannot fail as a new lease can.
  void become(uint64_t id) noexcept;

  uint64_t value() const { return value_; }
  Session& session() const { return *session_; }
  const std::shared_ptr<Session>& shared_session() const { return session_; }

 private:
  friend class ExportedMapping;

  Lease() = default;
  void show(uint64_t value) const noexcept;

  std::shared_ptr<Session> session_;
  uint64_t value_ = 0;
  uint32_t slot_ = 0;
};

// A writable mapping of a draft or an overlay, whose addresses are given to the user. In the child of a fork
// it is detached, and has a lease on the entry.
class ExportedMapping {
 public:
  ExportedMapping(const Lease& ticket, uint64_t id, std::shared_ptr<const UniqueFd> segment, uint64_t offset,
                  size_t bytes);
  ExportedMapping(const ExportedMapping&) = delete;
  ExportedMapping& operator=(const ExportedMapping&) = delete;
  ~ExportedMapping();

  std::byte* data() const { return mapping_.data(); }
  // From now on writes stay in this process.
  void detach() noexcept;
  void revoke() noexcept { mapping_.revoke(); }

 private:
  Session& session_;
  std::shared_ptr<const UniqueFd> segment_;
  Mapping mapping_;
  bool detached_ = false;
};

struct CallOptions {
  uint64_t ticket = 0;
  int fd = -1;
  // For a request that the daemon may hold: while it shows signs of life, wait this long and then throw
  // Timeout.
  Wait* wait = nullptr;
  // For cleanup that the daemon would get round to by itself.
  bool brief = false;
  // The reply takes long, so it is not worth looking for before the caller sleeps.
  bool slow = false;
};

class Session final : ForkObserver {
 public:
  static std::shared_ptr<Session> attach(const std::string& socket, uint64_t daemon_timeout_ns,
                                         Channel::IfAbsent if_absent);
  Session(Channel channel, uint64_t daemon_timeout_ns, ReceivedReply& reply);
  ~Session();

  const RegistryView& registry() const { return registry_; }
  const SegmentNames& names() const { return names_; }
  const Losses& losses() const { return losses_; }

  uint64_t table_number() const { return table_number_; }
  HeldGrants& grants() { return grants_; }

  // The instance was purged, or another has taken its socket.
  bool ended() const {
    return replaced_.load(std::memory_order_relaxed) || registry_.header().dead.load() != 0;
  }
  // In the child of a fork that got no lease table of its own.
  bool orphaned() const { return orphaned_; }
  // Makes ended() true if the segments were deleted behind the daemon's back. Costs a system call.
  void notice_deletion();
  void throw_if_ended() const;
  void throw_if_orphaned() const;

  // Returns the daemon's errors rather than throw them.
  template <typename Request>
  ReceivedReply ask(const Request& request, const CallOptions& options = {}) {
    throw_if_orphaned();
    const FrameHeader header{.code = uint16_t(Request::kOp),
                             .instance = instance_,
                             .table = table_number_,
                             .ticket = options.ticket};
    return exchange(encode_frame(header, request), options);
  }

  template <typename Request>
  Reply call(const Request& request, const CallOptions& options = {}) {
    ReceivedReply reply = ask(request, options);
    reply.throw_if_failed();
    return std::move(reply.body);
  }

  // Tells eviction that the object was just used.
  void note_use(uint64_t id) const;

  const std::shared_ptr<const UniqueFd>& pool_segment() const { return pool_segment_; }
  PoolView& readable_pool() { return readable_pool_; }
  PoolView& writable_pool() { return writable_pool_; }
  cuda::SessionMemory& cuda() { return cuda_; }

 private:
  friend class ExportedMapping;
  friend class Lease;

  ReceivedReply exchange(std::string frame, const CallOptions& options);
  UniqueFd fetch_device_pool(const cuda::PoolIdentity& pool);
  void before_fork() noexcept override;
  void after_fork_in_parent() noexcept override;
  void after_fork_in_child() noexcept override;

  Channel channel_;
  uint64_t daemon_timeout_ns_;
  uint64_t instance_;
  SegmentNames names_;
  Mapping registry_mapping_;
  RegistryView registry_;
  Mapping uses_;
  LeaseCounts counts_;
  Losses losses_;
  std::shared_ptr<const UniqueFd> pool_segment_;
  PoolView readable_pool_;
  PoolView writable_pool_;
  cuda::SessionMemory cuda_;
  HeldGrants grants_{registry_};
  std::atomic<bool> replaced_ = false;
  bool orphaned_ = false;
  uint64_t table_number_;

  std::mutex mutex_;
  uint64_t next_ticket_;
  std::unique_ptr<LeaseTable> table_;  // none once orphaned
  std::unique_ptr<LeaseTable> child_table_;
  pid_t forking_pid_ = 0;
  std::set<ExportedMapping*> exports_;
};

}  // namespace shmt
