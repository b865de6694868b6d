#include "daemon/store/store.hpp"

#include "daemon/store/recovery.hpp"
#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/meta.hpp"

namespace shmt {
namespace {

void check_kind(const CreateRequest& request, const ObjectLayout& layout) {
  if (request.kind > Kind::kQueue) fail(SHMT_UNSUPPORTED, "this daemon does not know that kind of object");
  const bool in_pool = request.placement == Placement::kPool;
  if (request.kind != Kind::kTensors && !in_pool)
    fail(SHMT_UNSUPPORTED, "a stream or a queue can only be in the pool");
  if (request.grant != 0 && (!in_pool || request.kind != Kind::kTensors || !request.content.empty()))
    fail(SHMT_INVALID_ARGUMENT, "a grant cannot hold such an object");
  if (!request.content.empty() &&
      (!in_pool || request.kind != Kind::kTensors || request.content.size() != layout.bytes ||
       layout.bytes > kMaxContentBytes)) {
    fail(SHMT_INVALID_ARGUMENT, "the content in the request does not match its object");
  }
}

void check_writable_key(std::string_view key) {
  check_key(key);
  if (!key.starts_with('@')) return;
  fail(SHMT_PERMISSION_DENIED, "cannot write {}: keys that start with @ are kept for computed features",
       quote(key));
}

std::string failure_key(std::string_view key) { return std::string(kFailurePrefix).append(key); }

// A full /dev/shm stops a write at some page or record, whose size means nothing to the writer.
std::exception_ptr naming_the_write(const std::exception_ptr& failure, uint64_t bytes, std::string_view key) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    if (error.status() != SHMT_FULL) return failure;
    return std::make_exception_ptr(
        Error(SHMT_FULL, text("cannot reserve {} for {}: {}", human_bytes(bytes), quote(key), kShmIsFull)));
  } catch (const std::exception&) {
    return failure;
  }
}

}  // namespace

Store::Store(Instance& instance, uint64_t capacity, Executor& backing, Clock clock, Eviction eviction)
    : instance_(instance),
      backing_(backing),
      clock_(std::move(clock)),
      registry_(instance.registry_memory(), instance.registry_backing()),
      placements_(instance, registry_, capacity, backing),
      tables_(instance, registry_.header()),
      ledger_(registry_, placements_, EvictionOrder(eviction, instance, clock_)) {
  // Records are outside the capacity, so their limit is in step with it.
  registry_.limit_records(std::max(capacity / 4, 16 * kMiB));
  Recovery(registry_, placements_).finish(instance, ledger_, lifetime_, tables_);
}

LeaseTables::Attachment Store::attach(pid_t pid, uid_t uid, uint32_t slots) {
  LeaseTables::Attachment attachment = tables_.create(pid, uid, slots);
  registry_.set(Counter::kClients, tables_.size());
  return attachment;
}

// The writer's ticket keeps its entry from being freed, so an earlier copy's work is always found.
std::optional<uint64_t> Store::earlier_copy(const CreateRequest& request, const Sender& sender) {
  if (!sender.repeated) return std::nullopt;
  const auto made_by_sender = [&](uint64_t id) {
    const Entry& entry = registry_.entry(id);
    return entry.writer_ticket == sender.ticket && entry.writer_table == sender.table;
  };
  auto found = registry_.find_id(request.key, [&](uint64_t id, State) { return made_by_sender(id); });
  if (!found) {
    const auto ended = std::ranges::find_if(ledger_.ended(), made_by_sender);
    found = ended == ledger_.ended().end() ? std::nullopt : std::optional(*ended);
  }
  if (found) check_may_change(*found, sender);
  return found;
}

uint64_t Store::create(const CreateRequest& request, const Sender& sender, Turn turn) {
  if (request.is_fetched && request.key.starts_with(kFetchedPrefix) && request.kind == Kind::kTensors &&
      request.placement == Placement::kPool) {
    check_key(request.key);
  } else {
    check_writable_key(request.key);
  }
  const ObjectLayout layout = lay_out(request.tensors, request.kind);
  check_kind(request, layout);
  const auto record = encode_record(request.key, request.tensors, layout, checked_meta(request.meta),
                                    checked_nesting(request.nesting));
  if ((sender.ticket & kTicketBit) == 0 || sender.ticket == kGrantTicket)
    fail(SHMT_INVALID_ARGUMENT, "the request has no ticket");
  if (const auto id = earlier_copy(request, sender)) return *id;
  check_wanted(sender);
  const uint64_t id = add_draft(request, record, layout, sender, turn);
  if (const auto failure = registry_.published_id(failure_key(request.key))) lifetime_.retire(*failure);
  return id;
}

void Store::check_key_is_free(const CreateRequest& request, const Sender& writer) {
  auto id = registry_.live_id(request.key);
  if (id && request.overwrite && registry_.entry(*id).kind != Kind::kQueue)
    return check_may_change(*id, writer);
  // Its writer may have died, or its time run out, since the last sweep.
  if (id && (registry_.state(*id) != State::kSealed || next_expiry_ns() <= clock_())) {
    sweep();
    id = registry_.live_id(request.key);
  }
  if (id)
    fail(SHMT_ALREADY_EXISTS, "object {} exists already (remove it, or use another key)", quote(request.key));
}

uint64_t Store::add_draft(const CreateRequest& request, std::span<const std::byte> record,
                          const ObjectLayout& layout, const Sender& writer, Turn turn) {
  check_key_is_free(request, writer);
  Allocation memory{request.placement, request.device,
                    placements_[request.placement].charge(request.tensors, layout)};
  memory.is_stayer = !request.evictable && placements_[request.placement].can_hold_a_page(memory.bytes);
  if (request.grant != 0) {
    memory = grants_.surrender(request.grant, memory.bytes, record.size(), writer);
  } else {
    space_.reserve(memory, record.size(), request.key, turn);
  }
  try {
    const uint64_t id = registry_.add(request.key, record, [&](Entry& entry) {
      memory.store_in(entry);
      entry.kind = request.kind;
      entry.evictable.store(request.evictable ? 1 : 0, std::memory_order_relaxed);
      entry.owner_uid = writer.uid;
      entry.writer_ticket = writer.ticket;
      entry.writer_table = writer.table;
      entry.created_ns = clock_();
      entry.ttl_ns = request.ttl_ns;
    });
    ledger_.add(id);
    return id;
  } catch (const Error&) {
    placements_.release(memory);
    std::rethrow_exception(naming_the_write(std::current_exception(), memory.bytes, request.key));
  }
}

bool Store::prepare(uint64_t id, Executor::Done done) {
  return lifetime_.prepare(id, [this, id, done = std::move(done)](const std::exception_ptr& failure) {
    const Entry& entry = registry_.entry(id);
    done(failure ? naming_the_write(failure, entry.bytes, registry_.record(entry).key()) : nullptr);
  });
}

void Store::create_by(Fill fill, const CreateRequest& request, uid_t owner, Turn turn, Executor::Done done) {
  const ObjectLayout layout = lay_out(request.tensors, request.kind);
  const auto record = encode_record(request.key, request.tensors, layout, request.meta);
  const uint64_t id =
      add_draft(request, record, layout, {owner, kDaemonsTable, kTicketBit | random_u64()}, turn);
  lifetime_.begin_work(id);

  const auto finish = [this, id, done = std::move(done)](std::exception_ptr failure) {
    try {
      if (failure) std::rethrow_exception(failure);
      if (registry_.state(id) != State::kDraft) fail(SHMT_ABORTED, "the draft was removed");
      lifetime_.publish(id);
    } catch (const FillWithdrawn&) {
      if (registry_.state(id) == State::kDraft) lifetime_.withdraw(id);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    if (registry_.state(id) == State::kDraft) lifetime_.retire(id);
    lifetime_.end_work(id);
    done(failure);
  };
  const auto copy = [this, id, fill = std::move(fill), finish](const std::exception_ptr& failure) {
    if (failure || registry_.state(id) != State::kDraft) return finish(failure);
    try {
      fill(placements_[registry_.entry(id).placement].writer(id), finish);
    } catch (const std::exception&) {
      finish(std::current_exception());
    }
  };
  if (prepare(id, copy)) copy(nullptr);
}

uint64_t Store::grant(uint64_t id, uint64_t bytes, const Sender& sender) {
  if (admission_.any_wait() || registry_.state(id) == State::kFree) return 0;
  return grants_.give(registry_.entry(id), bytes, sender);
}

void Store::settle_counters(const std::function<void()>& done) {
  lifetime_.revoke_grants();
  sweep();
  if (!lifetime_.is_backing_a_grant()) return done();
  backing_.post([] {},
                [this, done](const std::exception_ptr&) {
                  sweep();
                  done();
                });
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
  if (!tables_.holds(sender.table, sender.ticket))
    fail(SHMT_ABORTED, "the request's sender has withdrawn it");
}

// The note comes before the check, so that a sender who withdraws its ticket sees the note or is seen.
void Store::begin_commit(uint64_t id, const Sender& sender) {
  std::atomic<uint64_t>& note = registry_.entry(id).ender_ticket;
  note = sender.ticket;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  try {
    check_wanted(sender);
  } catch (const Error&) {
    note = 0;
    throw;
  }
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
  if (sender.ticket != entry.writer_ticket || sender.table != entry.writer_table) {
    fail(SHMT_PERMISSION_DENIED, "only its writer may seal {}", quote(record.key()));
  }
  if (state == State::kOpen && request.ended && !lifetime_.seal_if_ended(id)) lifetime_.retire(id);
  if (state != State::kDraft) return;
  if (!request.meta.empty()) {
    check_wanted(sender);
    const auto specs = record.specs();
    registry_.replace_record(id, encode_record(record.key(), specs, lay_out(specs, entry.kind),
                                               checked_meta(request.meta), record.note()));
  }
  if (const auto replaced = registry_.published_id(registry_.record(entry).key())) {
    check_may_change(*replaced, sender);
    lifetime_.seal_if_ended(*replaced);
  }
  begin_commit(id, sender);
  lifetime_.publish(id);
}

void Store::end(uint64_t id, const Sender& sender) {
  lifetime_.seal_if_ended(id);
  const State state = registry_.state(id);
  if (!is_live(state)) {
    if (state != State::kFree && registry_.entry(id).ender_ticket == sender.ticket) return;
    fail(SHMT_NOT_FOUND, "the object has ended already");
  }
  check_may_change(id, sender);
  begin_commit(id, sender);
  lifetime_.retire(id, sender.ticket);
  lifetime_.reclaim_recent();
}

void Store::hand_over(uint64_t id, const Sender& taker) {
  check_may_change(id, taker);
  begin_commit(id, taker);
  tables_.note_taker(id, taker.table);
  lifetime_.retire(id, taker.ticket);
}

std::optional<uint64_t> Store::handed_to(const Sender& taker) const {
  if (!taker.repeated || taker.ticket == 0) return std::nullopt;
  const auto found = std::ranges::find_if(
      ledger_.ended(), [&](uint64_t id) { return registry_.entry(id).ender_ticket == taker.ticket; });
  return found == ledger_.ended().end() ? std::nullopt : std::optional(*found);
}

void Store::fail_key(const FailRequest& request, const Sender& sender) {
  check_writable_key(request.key);
  check_reason(request.reason);
  check_wanted(sender);
  seal_if_ended(request.key);
  if (sealed_id(request.key))
    fail(SHMT_ALREADY_EXISTS, "object {} is sealed, so it has not failed", quote(request.key));
  if (const auto id = registry_.live_id(request.key)) check_may_change(*id, sender);

  // It has no tensors, so a full pool does not keep it out. It goes first, so that whoever wakes finds it.
  const CreateRequest marker{.key = failure_key(request.key), .ttl_ns = request.ttl_ns, .overwrite = true};
  const auto record = encode_record(marker.key, {}, {}, "{}", request.reason);
  lifetime_.publish(
      add_draft(marker, record, {}, {sender.uid, kDaemonsTable, sender.ticket}, Turn::kThorough));
  while (const auto id = registry_.live_id(request.key)) lifetime_.retire(*id);
  registry_.announce_abort(registry_.hash(request.key));
}

void Store::touch(const TouchRequest& request, const Sender& sender) {
  lifetime_.seal_if_ended(request.id);
  if (registry_.state(request.id) != State::kSealed) fail(SHMT_NOT_FOUND, "the object has ended already");
  check_may_change(request.id, sender);
  check_wanted(sender);
  lifetime_.expire_in(request.id, request.ttl_ns);
}

Budget Store::budget(Placement placement, uint8_t device) {
  placements_.check_exists(placement, device);
  return placements_[placement].budget(device);
}

std::optional<uint64_t> Store::sealed_id(std::string_view key) const {
  const auto id = registry_.live_id(key);
  return id && registry_.state(*id) == State::kSealed ? id : std::nullopt;
}

void Store::seal_if_ended(std::string_view key) {
  if (const auto id = registry_.published_id(key)) lifetime_.seal_if_ended(*id);
}

void Store::attend() {
  lifetime_.attend();
  space_.drop_spent_shields();
}

void Store::keep(uint64_t id) {
  ledger_.update(id, [](Entry& entry) { entry.evictable = 0; });
}

void Store::lose_device_pool(uint8_t row) {
  placements_.drop_device_pool(row);
  for (const uint64_t id : registry_.ids()) {
    const bool lost = placements_.budget(Allocation::of(registry_.entry(id))) == row;
    if (lost && is_live(registry_.state(id))) lifetime_.retire(id);
  }
}

}  // namespace shmt
