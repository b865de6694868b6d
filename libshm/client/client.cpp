#include "libshm/client/client.hpp"

#include <algorithm>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/client/draft.hpp"
#include "libshm/process/writer_lock.hpp"
#include "libshm/session/find_daemon.hpp"
#include "libshm/session/verdict.hpp"

namespace shmt {
namespace {

// Lease first, then look again: if the entry is still live, the daemon's next scan sees the lease.
std::shared_ptr<const Held> try_lease(const std::shared_ptr<Session>& session, uint64_t id,
                                      std::string_view key) {
  Lease lease(session, id);
  const Entry& entry = session->registry().entry(id);
  const Tag tag = entry.tag.load(std::memory_order_acquire);
  if (tag.id(slot_of(id)) != id || !is_published(tag.state())) return nullptr;
  const RecordView record = session->registry().record(entry);
  if (record.key() != key) return nullptr;
  session->note_use(id);
  return std::make_shared<Held>(std::move(lease), entry, record);
}

std::shared_ptr<const Held> lease_published(const std::shared_ptr<Session>& session, std::string_view key,
                                            uint64_t hash, Client::Accept accept, uint64_t claimant) {
  std::shared_ptr<const Held> held;
  const RegistryView& registry = session->registry();
  // A claimed object is older than the one that has its key now.
  const auto lease_claimed = [&](uint64_t id, State) {
    if (registry.entry(id).claimant() == claimant) held = try_lease(session, id, key);
    return held != nullptr;
  };
  if (claimant != 0 && registry.probe_with_claimed(hash, lease_claimed)) return held;
  registry.probe_with_claimed(hash, [&](uint64_t id, State state) {
    const uint64_t whose = registry.entry(id).claimant();
    if (is_published(state) && (whose == 0 || whose == claimant)) held = try_lease(session, id, key);
    if (held && state == State::kOpen && accept == Client::Accept::kSealed && !held->stream_has_ended())
      held = nullptr;
    return held != nullptr;
  });
  if (held && (held->entry.kind == Kind::kQueue) != (accept == Client::Accept::kQueue)) {
    if (accept == Client::Accept::kQueue)
      fail(SHMT_ALREADY_EXISTS, "{} is an object, not a queue", quote(key));
    fail(SHMT_INVALID_ARGUMENT, "{} is a queue (open it with queue)", quote(key));
  }
  return held;
}

void throw_if_failed(const RegistryView& registry, std::string_view key) {
  if (const auto reason = reason_for_failure(registry, key))
    fail(SHMT_ABORTED, "the writer of {} failed: {}", quote(key), printable(*reason));
}

const char* why_absent(const Session& session, std::string_view key) {
  if (const auto entry = session.registry().find(key)) {
    if (entry->state == State::kSealed) return "";
    return entry->state == State::kOpen ? " (it is a stream that has not ended: follow it)"
                                        : " (it is still being written)";
  }
  const Loss loss = session.losses().of(session.registry().hash(key));
  if (loss == Loss::kExpired) return " (it expired: give it a longer ttl)";
  return loss == Loss::kEvicted ? " (it was evicted to make room for other objects)" : "";
}

[[noreturn]] void fail_absent(const Session& session, std::string_view key, uint64_t timeout_ns = 0) {
  const char* why = why_absent(session, key);
  if (timeout_ns == 0) fail(SHMT_NOT_FOUND, "no object {}{}", quote(key), why);
  fail(SHMT_TIMEOUT, "no object {} within {} s{}", quote(key), to_seconds(timeout_ns), why);
}

// Has the daemon end the object at its seal. Nothing if the caller must go on waiting by itself.
std::shared_ptr<const Held> take_at_seal(const std::shared_ptr<Session>& session,
                                         const TakeRequest& request) {
  Lease ticket = Lease::new_ticket(session), lease = Lease::new_ticket(session);
  Wait wait(request.wait_ns + 100 * kMillisecond);  // the daemon keeps the time, unless it is away
  ReceivedReply reply;
  try {
    const KeyWait key_wait;
    reply =
        session->ask(request, {.ticket = ticket.value(), .wait = &wait, .slow = !KeyWait::is_worth_a_look()});
  } catch (const Error& error) {
    reply.body.id = was_handed(ticket).value_or(0);
    if (reply.body.id == 0 && error.status() == SHMT_INTERRUPTED) throw;
  }
  if (reply.header.code == SHMT_ABORTED) throw_if_failed(session->registry(), request.key);
  if (reply.header.code == SHMT_ABORTED || reply.header.code == SHMT_PERMISSION_DENIED)
    reply.throw_if_failed();
  if (reply.body.id == 0) return nullptr;

  lease.become(reply.body.id);
  const Entry& entry = session->registry().entry(reply.body.id);
  auto held = std::make_shared<Held>(std::move(lease), entry, session->registry().record(entry));
  held->ticket.emplace(std::move(ticket));
  return held;
}

std::optional<Snapshot> find_claimed(const RegistryView& registry, std::string_view key) {
  std::optional<Snapshot> copy;
  const bool found = registry.probe_with_claimed(registry.hash(key), [&](uint64_t id, State) {
    copy = registry.snapshot(slot_of(id));
    return copy && copy->is_claimed && copy->state == State::kSealed && copy->record().key() == key;
  });
  return found ? copy : std::nullopt;
}

enum class Ending { kByThisCall, kByAnother, kByEither };

// After a broken connection, the entry says who ended it. If it has been freed, which a lease prevents, that
// is not known.
Ending end_object(const std::shared_ptr<Session>& session, uint64_t id, bool even_if_claimed = false) {
  const Lease ticket = Lease::new_ticket(session);
  ReceivedReply reply;
  try {
    reply = session->ask(EndRequest{id, even_if_claimed}, {.ticket = ticket.value()});
  } catch (const Error&) {
    if (was_ended(ticket, id)) return Ending::kByThisCall;
    if (session->registry().state(id) == State::kFree) return Ending::kByEither;
    throw;
  }
  if (reply.header.code == SHMT_NOT_FOUND) return reply.repeated ? Ending::kByEither : Ending::kByAnother;
  reply.throw_if_failed();
  return Ending::kByThisCall;
}

// Sends the request for the key's object; again, if the key has passed to another meanwhile.
void set_lifetime(const std::shared_ptr<Session>& session, std::string_view key, auto request) {
  check_key(key);
  while (true) {
    const auto entry = session->registry().find(key);
    if (!entry || !is_published(entry->state)) fail_absent(*session, key);
    request.id = entry->id;
    const Lease ticket = Lease::new_ticket(session);
    const ReceivedReply reply = session->ask(request, {.ticket = ticket.value()});
    if (reply.header.code != SHMT_NOT_FOUND) return reply.throw_if_failed();
    if (session->registry().state(entry->id) == State::kOpen) fail_absent(*session, key);
  }
}

}  // namespace

std::optional<std::string> reason_for_failure(const RegistryView& registry, std::string_view key) {
  const auto marker = registry.find(failure_key(key));
  if (!marker || marker->state != State::kSealed) return std::nullopt;
  return std::string(marker->record().note());
}

Client::Client(std::string_view socket, uint64_t daemon_timeout_ns)
    : socket_(client_socket_path(socket)),
      daemon_timeout_ns_(daemon_timeout_ns),
      session_(Session::attach(socket_, daemon_timeout_ns, Channel::IfAbsent::kFail)) {}

std::shared_ptr<Session> Client::session() {
  std::unique_lock lock(process_mutex());
  std::shared_ptr<Session> current = session_;
  lock.unlock();
  if (!current->ended() && !current->orphaned()) return current;

  // An instance that still exists has a daemon that may be restarting; one that has ended is not waited for.
  auto fresh = Session::attach(socket_, daemon_timeout_ns_,
                               current->ended() ? Channel::IfAbsent::kFail : Channel::IfAbsent::kWait);
  if (current->cuda().pinned()) fresh->cuda().pin_lazily();
  lock.lock();
  if (session_ == current) session_ = fresh;
  auto result = session_;
  lock.unlock();  // a session must not be destroyed under it
  return result;
}

std::shared_ptr<const Held> Client::get(std::string_view key, Wait& wait, Accept accept, uint64_t claimant) {
  std::optional<KeyWait> key_wait;
  while (true) {
    const auto attached = session();
    const RegistryView& registry = attached->registry();
    const uint64_t hash = registry.hash(key);
    const auto& wake_word = registry.wake_words.wrapped(hash);
    const bool waits = wait.timeout_ns() > 0;
    uint64_t aborts_seen = waits ? registry.header().abort_count.load() : 0;
    do {
      const uint32_t wakes = wake_word.load();
      if (auto held = lease_published(attached, key, hash, accept, claimant)) return held;
      if (wake_word.load() != wakes) continue;  // an overwrite meanwhile can hide both the old and the new

      check_key(key);
      attached->notice_deletion();
      if (attached->ended()) break;
      const bool aborted = waits && registry.aborted_since(aborts_seen, hash);
      throw_if_failed(registry, key);
      if (aborted) {
        fail(SHMT_ABORTED, "the writer of {} died or gave up", quote(key));
      }
      const uint64_t slice = wait.slice();
      if (slice == 0) fail_absent(*attached, key, wait.timeout_ns());
      if (!key_wait) {
        key_wait.emplace();
        if (KeyWait::is_worth_a_look() && comes_soon([&] { return wake_word.load() != wakes; })) continue;
      }
      futex_wait(wake_word, wakes, slice);
    } while (!attached->ended());
  }
}

std::shared_ptr<const Held> Client::take(std::string_view key, Wait& wait) {
  if (wait.timeout_ns() > 0) {
    check_key(key);
    const auto attached = session();
    const RegistryView& registry = attached->registry();
    const TakeRequest request{std::string(key), wait.left_ns(), registry.header().abort_count};
    throw_if_failed(registry, key);
    const auto entry = registry.find(key);
    if (auto held = !entry || entry->state != State::kSealed ? take_at_seal(attached, request) : nullptr)
      return held;
  }
  while (true) {
    auto held = get(key, wait);
    held->memory->open();  // so that a taker who cannot read the object leaves it
    if (end_object(held->lease.shared_session(), held->id()) == Ending::kByThisCall) return held;
  }
}

std::shared_ptr<const Held> Client::compute(const ComputeRequest& request, int fd, Wait& wait) {
  // The ticket keeps the result from eviction, but somebody may still remove it before it is leased.
  while (true) {
    const auto attached = session();
    const Lease ticket = Lease::new_ticket(attached);
    const Reply reply =
        attached->call(request, {.ticket = ticket.value(), .fd = fd, .wait = &wait, .slow = true});
    auto held = reply.id != 0 ? try_lease(attached, reply.id, reply.text) : nullptr;
    if (held || request.prefetch || fd < 0) return held;
  }
}

void Client::remove(std::string_view key, std::optional<uint64_t> id) {
  check_key(key);
  const auto attached = session();
  // Again, if the key has passed to another object meanwhile.
  while (true) {
    auto entry = attached->registry().find(key);
    if (!entry) entry = find_claimed(attached->registry(), key);
    if (!entry) fail_absent(*attached, key);
    if (entry->id != id.value_or(entry->id)) fail(SHMT_NOT_FOUND, "no object {} with that id", quote(key));
    if (end_object(attached, entry->id, entry->is_claimed) != Ending::kByAnother) return;
  }
}

void Client::fail_key(std::string_view key, std::string_view reason, uint64_t ttl_ns) {
  check_key(key);
  check_reason(reason);
  const auto attached = session();
  const Lease ticket = Lease::new_ticket(attached);
  attached->call(FailRequest{std::string(key), std::string(reason), ttl_ns}, {.ticket = ticket.value()});
}

void Client::touch(std::string_view key, uint64_t ttl_ns) {
  set_lifetime(session(), key, TouchRequest{.ttl_ns = ttl_ns});
}

void Client::tie(std::string_view key) {
  const auto attached = session();
  set_lifetime(attached, key, TieRequest{.writer = writer_number(attached->names())});
}

bool Client::contains(std::string_view key) {
  const auto entry = session()->registry().find(key);
  return entry && is_published(entry->state);
}

std::vector<std::string> Client::list(std::string_view prefix) {
  const auto attached = session();
  std::vector<std::string> keys;
  for (uint32_t slot = 0; slot < attached->registry().entries_used(); ++slot) {
    const auto entry = attached->registry().snapshot(slot);
    if (!entry || !is_published(entry->state) || entry->is_claimed) continue;
    const std::string_view key = entry->record().key();
    if (key.starts_with(prefix) && !key.starts_with(kFailurePrefix) && !key.starts_with(kReceiptPrefix))
      keys.emplace_back(key);
  }
  std::ranges::sort(keys);
  // A key that was removed and put again meanwhile can be met twice.
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

}  // namespace shmt
