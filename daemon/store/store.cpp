// The requests, and the moves between states.
#include "daemon/store/store.hpp"

#include "daemon/store/meta.hpp"
#include "libshm/format/system.hpp"
#include "libshm/format/user_text.hpp"

namespace shmt {
namespace {

uint64_t deadline(uint64_t now, uint64_t ttl_ns) {
  return ttl_ns == 0 ? 0 : now + std::min(ttl_ns, kForever);
}

void check_kind(const CreateRequest& request, const ObjectLayout& layout) {
  if (request.kind > Kind::kStream || request.placement > Placement::kCuda) {
    fail(SHMT_UNSUPPORTED, "this daemon does not know that kind of object, or that placement");
  }
  const bool in_pool = request.placement == Placement::kPool;
  if (request.kind == Kind::kStream && !in_pool) fail(SHMT_UNSUPPORTED, "a stream can only be in the pool");
  if (!request.content.empty() &&
      (!in_pool || request.kind != Kind::kTensors || request.content.size() != layout.bytes ||
       layout.bytes > kMaxContentBytes)) {
    fail(SHMT_INVALID_ARGUMENT, "the content in the request does not match its object");
  }
}

}  // namespace

LeaseTables::Grant Store::attach(pid_t pid, uid_t uid) {
  LeaseTables::Grant grant = tables_.create(pid, uid);
  registry_.set(Counter::kClients, tables_.size());
  return grant;
}

// The writer's token keeps its entry from being freed, so an earlier copy's work is always found.
std::optional<uint64_t> Store::earlier_copy(const CreateRequest& request, const Sender& sender) {
  if (!sender.repeated) return std::nullopt;
  const auto made_by_sender = [&](uint64_t id) {
    const Entry& entry = registry_.entry(id);
    return entry.writer_token == sender.token && entry.writer_table == sender.table;
  };
  std::optional<uint64_t> found = registry_.live_id(request.key);
  if (!found || !made_by_sender(*found)) {
    const auto ended = std::ranges::find_if(ended_, made_by_sender);
    found = ended == ended_.end() ? std::nullopt : std::optional(*ended);
  }
  if (found) check_may_change(*found, sender);
  return found;
}

uint64_t Store::create(const CreateRequest& request, const Sender& sender, uid_t owner) {
  check_key(request.key);
  const ObjectLayout layout = lay_out(request.tensors, request.kind);
  check_kind(request, layout);
  const auto record = encode_record(request.key, request.tensors, layout, checked_meta(request.meta));
  if ((sender.token & kTokenBit) == 0) fail(SHMT_INVALID_ARGUMENT, "the request has no token");
  if (const auto id = earlier_copy(request, sender)) return *id;
  check_wanted(sender);

  if (const auto id = registry_.live_id(request.key)) {
    // Its writer may have died, or its time run out, since the last sweep.
    if (registry_.state(*id) != State::kSealed || next_expiry_ns() <= clock_()) sweep();
    if (is_live(registry_.state(*id))) {
      fail(SHMT_ALREADY_EXISTS, "object {} exists already (remove it, or use another key)",
           quote(request.key));
    }
  }

  const bool named = request.placement == Placement::kNamed;
  Allocation memory{request.placement, request.device,
                    named ? NamedSegments::charge(request.tensors) : layout.bytes};
  reserve(memory, record.size(), request.key);
  try {
    const uint64_t id = registry_.add(request.key, record, [&](Entry& entry) {
      entry.offset = memory.offset;
      entry.bytes = memory.bytes;
      entry.kind = request.kind;
      entry.placement = request.placement;
      entry.evictable.store(request.evictable ? 1 : 0, std::memory_order_relaxed);
      entry.device = request.device;
      entry.owner_uid = owner;
      entry.device_epoch = memory.device_epoch;
      entry.writer_token = sender.token;
      entry.writer_table = sender.table;
      entry.created_ns = clock_();
      entry.ttl_ns = request.ttl_ns;
    });
    track(id, 1);
    return id;
  } catch (const Error&) {
    placements_.release(memory);
    throw;
  }
}

bool Store::prepare(uint64_t id, Executor::Done done) {
  const State state = registry_.state(id);
  if (state == State::kAborted) fail(SHMT_ABORTED, "the draft was removed before it was written");
  if (state != State::kDraft) return true;
  const bool ready =
      placements_.prepare(id, [this, id, done = std::move(done)](const std::exception_ptr& failure) {
        preparing_.extract(id);
        if (failure && registry_.state(id) == State::kDraft) retire(id);
        done(failure);
      });
  if (!ready) preparing_.insert(id);
  return ready;
}

void Store::fill(uint64_t id, std::string_view content, const Sender& sender) {
  if (registry_.state(id) == State::kDraft) {
    const Entry& entry = registry_.entry(id);
    write_at(instance_.pool(), content.substr(0, entry.bytes), entry.offset);
  }
  seal({.id = id}, sender);
}

// A request can lie in the socket of a stopped daemon long after its sender was told that it failed.
void Store::check_wanted(const Sender& sender) const {
  if (!tables_.holds(sender.table, sender.token)) fail(SHMT_ABORTED, "the request's sender has withdrawn it");
}

void Store::check_may_change(uint64_t id, const Sender& sender) const {
  const Entry& entry = registry_.entry(id);
  if (sender.uid != entry.owner_uid && sender.uid != 0 && sender.uid != geteuid()) {
    fail(SHMT_PERMISSION_DENIED,
         "object {} belongs to user {}; only that user, the daemon's or root may change it",
         quote(registry_.record(entry).key()), entry.owner_uid);
  }
}

void Store::seal(const SealRequest& request, const Sender& sender) {
  const uint64_t id = request.id;
  const State state = registry_.state(id);
  if (state == State::kFree || state == State::kAborted) {
    fail(SHMT_ABORTED, "the draft was removed, or lost its memory, before it was sealed");
  }
  const Entry& entry = registry_.entry(id);
  const RecordView record = registry_.record(entry);
  check_may_change(id, sender);
  if (sender.token != entry.writer_token || sender.table != entry.writer_table ||
      (record.key().starts_with('@') && sender.uid != geteuid())) {
    fail(SHMT_PERMISSION_DENIED, "only its writer may seal {}", quote(record.key()));
  }
  if (state == State::kOpen && request.ended) return settle_stream(id);
  if (state != State::kDraft) return;

  check_wanted(sender);
  if (!request.meta.empty()) {
    const auto specs = record.specs();
    registry_.replace_record(
        id, encode_record(record.key(), specs, lay_out(specs, entry.kind), checked_meta(request.meta)));
  }
  if (entry.placement == Placement::kNamed) placements_.named().publish(id);
  entry.kind == Kind::kStream ? move(id, State::kOpen) : publish(id);
}

void Store::publish(uint64_t id) {
  Entry& entry = registry_.entry(id);
  entry.expires_ns = deadline(clock_(), entry.ttl_ns);
  move(id, State::kSealed);
}

// The control block, not the request, says whether a stream ended: its writer may have been unable to tell
// us.
std::optional<uint64_t> Store::final_rows(uint64_t id) const {
  uint64_t progress = 0;
  read_at(instance_.pool(), std::as_writable_bytes(std::span(&progress, 1)), registry_.entry(id).offset);
  if ((progress & StreamControl::kEnded) == 0) return std::nullopt;
  return progress & ~StreamControl::kEnded;
}

void Store::settle_stream(uint64_t id) {
  const auto rows = final_rows(id);
  if (!rows) return retire(id);
  registry_.entry(id).rows = *rows;  // readers check it against the shape
  publish(id);
}

void Store::end(uint64_t id, const Sender& sender) {
  const State state = registry_.state(id);
  if (!is_live(state)) {
    if (state != State::kFree && registry_.entry(id).ender_token == sender.token) return;
    fail(SHMT_NOT_FOUND, "the object has ended already");
  }
  check_may_change(id, sender);
  check_wanted(sender);
  registry_.entry(id).ender_token = sender.token;
  move(id, state == State::kSealed ? State::kRetired : State::kAborted);
  reclaim_if_cheap();
}

void Store::touch(const TouchRequest& request, const Sender& sender) {
  if (registry_.state(request.id) != State::kSealed) fail(SHMT_NOT_FOUND, "the object has ended already");
  check_may_change(request.id, sender);
  check_wanted(sender);
  track(request.id, -1);
  registry_.entry(request.id).expires_ns = deadline(clock_(), request.ttl_ns);
  track(request.id, 1);
}

std::optional<uint64_t> Store::sealed_id(std::string_view key) const {
  const auto id = registry_.live_id(key);
  return id && registry_.state(*id) == State::kSealed ? id : std::nullopt;
}

void Store::abort_draft(std::string_view key) {
  if (const auto id = registry_.live_id(key); id && registry_.state(*id) == State::kDraft) retire(*id);
}

void Store::keep(uint64_t id) {
  track(id, -1);
  registry_.entry(id).evictable = 0;
  track(id, 1);
}

void Store::retire(uint64_t id) {
  registry_.entry(id).ender_token = 0;  // a daemon may have died between noting a taker and retiring for it
  move(id, registry_.state(id) == State::kSealed ? State::kRetired : State::kAborted);
}

void Store::move(uint64_t id, State state) {
  track(id, -1);
  registry_.set_state(id, state);
  track(id, 1);
  if (state == State::kAborted) registry_.change(Counter::kAborts, 1);
}

// Adds the entry to the counters and the indexes of its state, or with -1 takes it out of them.
void Store::track(uint64_t id, int sign) {
  const Entry& entry = registry_.entry(id);
  const Budget budget = budget_of(entry.placement, entry.device);
  const int64_t bytes = entry.placement <= Placement::kNamed ? sign * static_cast<int64_t>(entry.bytes) : 0;
  const auto count = [&](Counter objects, Counter memory) {
    registry_.change(objects, sign);
    registry_.change(memory, bytes);
  };
  const auto index = [&](auto& set, auto item) { sign > 0 ? void(set.insert(item)) : void(set.erase(item)); };

  const State state = registry_.state(id);
  if (state == State::kSealed) {
    count(Counter::kObjects, Counter::kSealedBytes);
    if (entry.expires_ns != 0) index(expiries_, std::pair(entry.expires_ns.load(), id));
    if (entry.evictable == 0) return;
    registry_.change(Counter::kEvictableBytes, bytes);
    Lru& lru = evictable_[budget];
    sign > 0 ? lru.add(slot_of(id), entry.created_ns, entry.bytes) : lru.remove(slot_of(id), entry.bytes);
  } else if (is_live(state)) {
    count(Counter::kDrafts, Counter::kDraftBytes);
    index(writing_, id);
  } else {
    count(Counter::kEndedObjects, Counter::kEndedBytes);
    index(ended_, id);
  }
}

}  // namespace shmt
