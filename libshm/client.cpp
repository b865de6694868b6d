#include "libshm/client.hpp"

#include <algorithm>

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/draft.hpp"
#include "libshm/verdict.hpp"

namespace shmt {
namespace {

bool is_published(State state) { return state == State::kSealed || state == State::kOpen; }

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

bool aborted_since(const RegistryView& registry, uint64_t& seen, uint64_t hash) {
  const uint64_t count = registry.header().abort_count.load();
  seen = std::max(seen, count - std::min<uint64_t>(count, registry.aborts.size()));
  while (seen < count) {
    if (registry.aborts.wrapped(seen++).load() == hash) return true;
  }
  return false;
}

[[noreturn]] void fail_not_found(std::string_view key) { fail(SHMT_NOT_FOUND, "no object {}", quote(key)); }

[[noreturn]] void fail_absent(const RegistryView& registry, std::string_view key, uint64_t timeout_ns) {
  const auto entry = registry.find(key);
  const char* why = !entry                         ? ""
                    : entry->state == State::kOpen ? " (it is a stream that has not ended: follow it)"
                                                   : " (it is still being written)";
  if (timeout_ns == 0) fail(SHMT_NOT_FOUND, "no object {}{}", quote(key), why);
  fail(SHMT_TIMEOUT, "no object {} within {} s{}", quote(key), to_seconds(timeout_ns), why);
}

// A small object goes inside its request, which saves a round trip.
uint64_t put_in_one_request(const std::shared_ptr<Session>& session, CreateRequest request,
                            const ObjectLayout& layout, std::span<const shmt_tensor> sources) {
  request.content.resize(layout.bytes);
  for (size_t i = 0; i < sources.size(); ++i) {
    std::copy_n(static_cast<const char*>(sources[i].data), sources[i].nbytes,
                &request.content[layout.offsets[i]]);
  }
  const Lease token = Lease::new_token(session);
  Wait wait(kForever);
  ReceivedReply reply;
  try {
    reply = session->ask(request, {.token = token.value(), .wait = &wait});
  } catch (const Error&) {
    if (const auto id = was_put(token)) return *id;
    throw;
  }
  reply.throw_if_failed();
  return reply.body.id;
}

enum class Ending { kByThisCall, kByAnother, kByEither };

// After a broken connection only a lease on the entry keeps the proof. With one, kByEither is another's
// doing.
Ending end_object(const std::shared_ptr<Session>& session, uint64_t id) {
  const Lease token = Lease::new_token(session);
  ReceivedReply reply;
  try {
    reply = session->ask(EndRequest{id}, {.token = token.value()});
  } catch (const Error&) {
    if (was_ended(token, id)) return Ending::kByThisCall;
    if (session->registry().state(id) == State::kFree) return Ending::kByEither;
    throw;
  }
  if (reply.header.code == SHMT_NOT_FOUND) return reply.repeated ? Ending::kByEither : Ending::kByAnother;
  reply.throw_if_failed();
  return Ending::kByThisCall;
}

}  // namespace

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

uint64_t Client::put(CreateRequest request, std::span<const shmt_tensor> sources, void* cuda_stream) {
  const auto attached = session();
  const ObjectLayout layout = lay_out(request.tensors, request.kind);
  const bool small = request.placement == Placement::kPool && layout.bytes > 0 &&
                     layout.bytes <= kMaxContentBytes &&
                     std::ranges::none_of(sources, &shmt_tensor::on_device);
  if (small) return put_in_one_request(attached, std::move(request), layout, sources);
  Draft draft(attached, std::move(request));
  for (size_t i = 0; i < sources.size(); ++i)
    draft.write(i, sources[i].data, sources[i].on_device, cuda_stream);
  draft.seal();
  return draft.id();
}

std::shared_ptr<const Held> Client::get(std::string_view key, Wait& wait, Accept accept) {
  while (true) {
    const auto attached = session();
    const RegistryView& registry = attached->registry();
    const uint64_t hash = registry.hash(key);
    const auto& wake_word = registry.wake_words.wrapped(hash);
    const bool waits = wait.timeout_ns() > 0;
    uint64_t aborts_seen = waits ? registry.header().abort_count.load() : 0;
    do {
      const uint32_t wakes = waits ? wake_word.load() : 0;
      std::shared_ptr<const Held> held;
      registry.probe(hash, [&](uint64_t id, State state) {
        if (state == State::kSealed || (state == State::kOpen && accept == Accept::kSealedOrOpen)) {
          held = try_lease(attached, id, key);
        }
        return held != nullptr;
      });
      if (held) return held;
      check_key(key);
      attached->notice_deletion();
      if (attached->ended()) break;
      if (waits && aborted_since(registry, aborts_seen, hash)) {
        fail(SHMT_ABORTED, "the writer of {} died or gave up", quote(key));
      }
      const uint64_t slice = wait.slice();
      if (slice == 0) fail_absent(registry, key, wait.timeout_ns());
      futex_wait(wake_word, wakes, slice);
    } while (!attached->ended());
  }
}

std::shared_ptr<const Held> Client::take(std::string_view key, Wait& wait) {
  while (true) {
    auto held = get(key, wait);
    if (end_object(held->lease.shared_session(), held->id()) == Ending::kByThisCall) return held;
  }
}

std::shared_ptr<const Held> Client::compute(const ComputeRequest& request, int fd, uint64_t timeout_ns) {
  Wait wait(timeout_ns);
  // The token keeps the result from eviction, but somebody may still remove it before it is leased.
  while (true) {
    const auto attached = session();
    const Lease token = Lease::new_token(attached);
    const Reply reply = attached->call(request, {.token = token.value(), .fd = fd, .wait = &wait});
    auto held = reply.id != 0 ? try_lease(attached, reply.id, reply.text) : nullptr;
    if (held || request.prefetch) return held;
  }
}

void Client::remove(std::string_view key, std::optional<uint64_t> id) {
  check_key(key);
  const auto attached = session();
  const auto entry = attached->registry().find(key);
  if (!entry || entry->id != id.value_or(entry->id)) fail_not_found(key);
  if (end_object(attached, entry->id) == Ending::kByAnother) fail_not_found(key);
}

void Client::touch(std::string_view key, uint64_t ttl_ns) {
  check_key(key);
  const auto attached = session();
  const auto entry = attached->registry().find(key);
  if (!entry || entry->state != State::kSealed) fail_absent(attached->registry(), key, 0);
  const Lease token = Lease::new_token(attached);
  const ReceivedReply reply = attached->ask(TouchRequest{entry->id, ttl_ns}, {.token = token.value()});
  if (reply.header.code == SHMT_NOT_FOUND) fail_not_found(key);
  reply.throw_if_failed();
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
    if (entry && is_published(entry->state) && entry->record().key().starts_with(prefix)) {
      keys.emplace_back(entry->record().key());
    }
  }
  std::ranges::sort(keys);
  // A key that was removed and put again meanwhile can be met twice.
  keys.erase(std::unique(keys.begin(), keys.end()), keys.end());
  return keys;
}

}  // namespace shmt
