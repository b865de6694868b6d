#include "libshm/session.hpp"

#include <sys/stat.h>

#include "libshm/format/system.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {
namespace {

constexpr uint64_t kBriefPatience = 2 * kSecond;

uint64_t slice_or_fail(Patience& patience, const std::string& socket) {
  if (const uint64_t slice = patience.slice()) return slice;
  fail(SHMT_UNAVAILABLE, "the daemon at {} has not answered for {} s (it is stopped, or not running)",
       quote(socket), to_seconds(patience.limit_ns()));
}

Answer request_table(Channel& channel, uint64_t patience_ns, Channel::IfAbsent if_absent) {
  Patience patience(patience_ns);
  Answer answer = channel.exchange(encode_frame({.code = uint16_t(Op::kAttach)}, AttachRequest{}), -1,
                                   if_absent, [&] { return slice_or_fail(patience, channel.socket()); });
  answer.throw_if_failed();
  return answer;
}

Mapping map_whole(const std::string& name, Access access) {
  const UniqueFd segment = open_segment(name, access);
  return {segment.get(), access, 0, file_size(segment.get())};
}

}  // namespace

Lease::Lease(std::shared_ptr<Session> session, uint64_t value) : value_(value) {
  {
    const std::lock_guard lock(session->mutex_);
    session->throw_if_orphaned();
    slot_ = session->table_->hold(value);
  }
  session_ = std::move(session);
  // Pairs with the daemon's fence between retiring and scanning. Release and acquire would let both sides
  // miss.
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

Lease Lease::new_token(std::shared_ptr<Session> session) {
  const uint64_t token = session->next_token_++ | kTokenBit;
  return {std::move(session), token};
}

Lease::~Lease() {
  if (!session_) return;
  const std::lock_guard lock(session_->mutex_);
  if (session_->table_) session_->table_->release(slot_);
}

std::shared_ptr<Session> Session::attach(const std::string& socket, uint64_t patience_ns,
                                         Channel::IfAbsent if_absent) {
  Channel channel(socket);
  Answer answer = request_table(channel, patience_ns, if_absent);
  try {
    return std::make_shared<Session>(std::move(channel), patience_ns, answer);
  } catch (const Error& error) {
    if (error.status() != SHMT_NOT_FOUND) throw;
    fail(SHMT_UNAVAILABLE, "{} (a client must see the daemon's /dev/shm)", error.what());
  }
}

Session::Session(Channel channel, uint64_t patience_ns, Answer& answer)
    : channel_(std::move(channel)),
      patience_ns_(patience_ns),
      instance_(answer.header.instance),
      names_{answer.reply.text},
      registry_mapping_(map_whole(names_.registry(), Access::kRead)),
      registry_({registry_mapping_.data(), registry_mapping_.size()}),
      uses_(map_whole(names_.uses(), Access::kWrite)),
      pool_segment_(std::make_shared<UniqueFd>(open_segment(names_.pool(), Access::kWrite))),
      readable_pool_(pool_segment_->get(), Access::kRead, registry_.header()),
      writable_pool_(pool_segment_->get(), Access::kWrite, registry_.header()),
      cuda_(registry_, names_, pool_segment_->get()),
      table_number_(answer.reply.id),
      next_token_(random_u64()),
      table_(std::make_unique<LeaseTable>(answer)) {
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

Answer Session::exchange(std::string frame, const CallOptions& options) {
  Patience patience(options.brief ? std::min(patience_ns_, kBriefPatience) : patience_ns_);
  uint64_t heartbeat = 0;
  const auto next_slice = [&] {
    throw_if_ended();
    if (options.hold == nullptr) return slice_or_fail(patience, channel_.socket());
    if (const uint64_t beat = registry_.header().heartbeat; beat != std::exchange(heartbeat, beat)) {
      patience.renew();
    }
    const uint64_t slice = options.hold->slice();
    if (slice == 0) fail(SHMT_TIMEOUT, "no result came within {} s", to_seconds(options.hold->timeout_ns()));
    return std::min(slice, slice_or_fail(patience, channel_.socket()));
  };
  Answer answer =
      channel_.exchange(std::move(frame), options.fd, Channel::IfAbsent::kWait, std::ref(next_slice));
  if (answer.header.instance != instance_) replaced_ = true;
  return answer;
}

void Session::note_use(uint64_t id) const {
  reinterpret_cast<std::atomic<uint64_t>*>(uses_.data())[slot_of(id)].store(now_ns(),
                                                                            std::memory_order_relaxed);
}

void Session::list_export(ExportedMapping& exported, const Lease& token) {
  const std::lock_guard lock(mutex_);
  table_->make_heirloom(token.slot_);
  exports_.insert(&exported);
}

void Session::unlist_export(ExportedMapping& exported) {
  const std::lock_guard lock(mutex_);
  exports_.erase(&exported);
}

void Session::before_fork() noexcept {
  mutex_.lock();
  if (!table_ || !table_->has_heirlooms() || ended()) return;
  try {
    Answer answer = request_table(channel_, std::min(patience_ns_, kBriefPatience), Channel::IfAbsent::kWait);
    if (answer.header.instance != instance_) return;
    auto table = std::make_unique<LeaseTable>(answer);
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
    next_token_ = random_u64();
  }
  // An instance that has ended reuses no memory, so its views need no lease.
  orphaned_ = !table_;
  const bool views_are_safe = table_ || registry_.header().dead != 0;
  for (ExportedMapping* exported : exports_) {
    views_are_safe ? exported->mapping.make_private(exported->segment->get()) : exported->mapping.revoke();
  }
  if (!views_are_safe) readable_pool_.revoke();
  mutex_.unlock();
}

}  // namespace shmt
