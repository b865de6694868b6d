#include "libshm/session/session.hpp"

#include <sys/stat.h>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/session/find_daemon.hpp"

namespace shmt {
namespace {

constexpr uint64_t kBriefDaemonTimeout = 2 * kSecond;

uint64_t slice_or_fail(SilenceTimer& silence, const std::string& socket) {
  if (const uint64_t slice = silence.slice()) return slice;
  fail(SHMT_UNAVAILABLE, "the daemon at {} has not answered for {} s (it is stopped, or not running)",
       quote(socket), to_seconds(silence.limit_ns()));
}

ReceivedReply request_table(Channel& channel, uint32_t slots, uint64_t daemon_timeout_ns,
                            Channel::IfAbsent if_absent) {
  SilenceTimer silence(daemon_timeout_ns);
  ReceivedReply reply =
      channel.exchange(encode_frame({.code = uint16_t(Op::kAttach)}, AttachRequest{slots}), -1, if_absent,
                       [&] { return slice_or_fail(silence, channel.socket()); });
  reply.throw_if_failed();
  return reply;
}

Mapping map_whole(const std::string& name, Access access) {
  const UniqueFd segment = open_segment(name, access);
  return {segment.get(), access, 0, file_size(segment.get())};
}

}  // namespace

Lease::Lease(std::shared_ptr<Session> session, uint64_t id) : value_(id) {
  {
    const std::lock_guard lock(session->mutex_);
    session->throw_if_orphaned();
    slot_ = session->table_->take_slot();
    session->table_->hold_id(slot_, id);
  }
  session_ = std::move(session);
  // Pairs with the daemon's fence between retiring and scanning. Release and acquire would let both sides
  // miss.
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

Lease Lease::new_ticket(std::shared_ptr<Session> session) {
  Lease ticket;
  {
    const std::lock_guard lock(session->mutex_);
    session->throw_if_orphaned();
    ticket.slot_ = session->table_->take_slot();
    ticket.value_ = kTicketBit | session->next_ticket_++ << kTicketSlotBits | ticket.slot_;
    session->table_->hold_ticket(ticket.slot_, ticket.value_);
  }
  ticket.session_ = std::move(session);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return ticket;
}

void Lease::become(uint64_t id) noexcept {
  const std::lock_guard lock(session_->mutex_);
  value_ = id;
  session_->table_->hold_id(slot_, id);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void Lease::show(uint64_t value) const noexcept {
  const std::lock_guard lock(session_->mutex_);
  if (session_->table_) session_->table_->hold_ticket(slot_, value);
  std::atomic_thread_fence(std::memory_order_seq_cst);  // pairs with the one in the daemon's commit
}

Lease::~Lease() {
  if (!session_) return;
  const std::lock_guard lock(session_->mutex_);
  if (session_->table_) session_->table_->release(slot_);
}

std::shared_ptr<Session> Session::attach(const std::string& socket, uint64_t daemon_timeout_ns,
                                         Channel::IfAbsent if_absent) {
  Channel channel(socket, socket == on_demand_socket_path());
  ReceivedReply reply = request_table(channel, kFirstLeaseSlots, daemon_timeout_ns, if_absent);
  try {
    return std::make_shared<Session>(std::move(channel), daemon_timeout_ns, reply);
  } catch (const Error& error) {
    if (error.status() != SHMT_NOT_FOUND) throw;
    fail(SHMT_UNAVAILABLE, "{} (a client must see the daemon's /dev/shm)", error.what());
  }
}

Session::Session(Channel channel, uint64_t daemon_timeout_ns, ReceivedReply& reply)
    : channel_(std::move(channel)),
      daemon_timeout_ns_(daemon_timeout_ns),
      instance_(reply.header.instance),
      names_{reply.body.text},
      registry_mapping_(map_whole(names_.registry(), Access::kRead)),
      registry_({registry_mapping_.data(), registry_mapping_.size()}),
      uses_(map_whole(names_.uses(), Access::kWrite)),
      counts_(names_.counts(), registry_.entries.size()),
      losses_(open_segment(names_.losses(), Access::kRead).get(), Access::kRead),
      pool_segment_(std::make_shared<UniqueFd>(open_segment(names_.pool(), Access::kWrite))),
      readable_pool_(pool_segment_->get(), Access::kRead, registry_.header()),
      writable_pool_(pool_segment_->get(), Access::kWrite, registry_.header()),
      cuda_(registry_, names_, pool_segment_->get(), std::bind_front(&Session::fetch_device_pool, this)),
      table_number_(reply.body.id),
      next_ticket_(random_u64()),
      table_(std::make_unique<LeaseTable>(reply, counts_)) {
  readable_pool_.at(0, 0);  // now, so that not even the first get makes a system call
  observe_forks();
}

Session::~Session() { stop_observing_forks(); }

void Session::notice_deletion() {
  struct stat status {};
  if (fstat(pool_segment_->get(), &status) == 0 && status.st_nlink == 0) replaced_ = true;
}

void Session::throw_if_ended() const {
  if (ended()) fail(SHMT_UNAVAILABLE, "the daemon at {} has deleted its objects", quote(channel_.socket()));
}

void Session::throw_if_orphaned() const {
  if (orphaned_) {
    fail(SHMT_UNAVAILABLE,
         "this was inherited through a fork while the daemon could not be reached; get it anew");
  }
}

ReceivedReply Session::exchange(std::string frame, const CallOptions& options) {
  SilenceTimer silence(options.brief ? std::min(daemon_timeout_ns_, kBriefDaemonTimeout)
                                     : daemon_timeout_ns_);
  uint64_t heartbeat = 0;
  const auto next_slice = [&] {
    throw_if_ended();
    if (options.wait == nullptr) return slice_or_fail(silence, channel_.socket());
    if (const uint64_t beat = registry_.header().heartbeat; beat != std::exchange(heartbeat, beat)) {
      silence.restart();
    }
    const uint64_t slice = options.wait->slice();
    if (slice == 0) fail(SHMT_TIMEOUT, "no result came within {} s", to_seconds(options.wait->timeout_ns()));
    return std::min(slice, slice_or_fail(silence, channel_.socket()));
  };
  ReceivedReply reply = channel_.exchange(std::move(frame), options.fd, Channel::IfAbsent::kWait,
                                          std::ref(next_slice), !options.slow);
  if (reply.header.instance != instance_) replaced_ = true;
  return reply;
}

UniqueFd Session::fetch_device_pool(const cuda::PoolIdentity& pool) {
  ReceivedReply reply = ask(DevicePoolRequest{{pool.uuid.begin(), pool.uuid.end()}});
  return reply.body.id == pool.epoch ? std::move(reply.fd) : UniqueFd();
}

void Session::note_use(uint64_t id) const {
  reinterpret_cast<std::atomic<uint64_t>*>(uses_.data())[slot_of(id)].store(now_ns(),
                                                                            std::memory_order_relaxed);
}

ExportedMapping::ExportedMapping(const Lease& ticket, uint64_t id, std::shared_ptr<const UniqueFd> segment,
                                 uint64_t offset, size_t bytes)
    : session_(ticket.session()),
      segment_(std::move(segment)),
      mapping_(segment_->get(), Access::kWrite, offset, bytes) {
  const std::lock_guard lock(session_.mutex_);
  session_.table_->pass_on_as(ticket.slot_, id);
  session_.exports_.insert(this);
}

ExportedMapping::~ExportedMapping() {
  const std::lock_guard lock(session_.mutex_);
  session_.exports_.erase(this);
}

void ExportedMapping::detach() noexcept {
  if (detached_) return;  // a second time would undo the writes since the first
  mapping_.make_private(segment_->get());
  detached_ = true;
}

void Session::before_fork() noexcept {
  mutex_.lock();
  if (!table_ || !table_->has_inheritable() || ended()) return;
  try {
    ReceivedReply reply =
        request_table(channel_, table_->slot_count(), std::min(daemon_timeout_ns_, kBriefDaemonTimeout),
                      Channel::IfAbsent::kWait);
    if (reply.header.instance != instance_) return;
    auto table = std::make_unique<LeaseTable>(reply, counts_);
    table->inherit(*table_);
    child_table_ = std::move(table);
    forking_pid_ = getpid();
  } catch (const std::exception&) {
    // A fork cannot be refused. The child is orphaned instead.
  }
}

void Session::after_fork_in_parent() noexcept {
  child_table_.reset();
  mutex_.unlock();
}

void Session::after_fork_in_child() noexcept {
  table_ = std::move(child_table_);
  if (table_) {
    table_->rename(forking_pid_);
    table_number_ = table_->number();
    next_ticket_ = random_u64();
  }
  // An instance that has ended reuses no memory, so its views need no lease.
  orphaned_ = !table_;
  const bool views_are_safe = table_ || registry_.header().dead != 0;
  for (ExportedMapping* exported : exports_) {
    if (views_are_safe) {
      exported->detach();
    } else {
      exported->revoke();
    }
  }
  if (!views_are_safe) readable_pool_.revoke();
  mutex_.unlock();
}

}  // namespace shmt
