#include "daemon/store/reservations.hpp"

#include "libshm/base/system.hpp"
#include "libshm/base/user_text.hpp"
#include "libshm/format/meta.hpp"

namespace shmt {
namespace {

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

uint64_t Reservations::reserve(const NewObject& object, Place place, const Sender& writer, Turn turn) {
  return make_draft(object, place, writer, [&](Allocation& memory, size_t record_bytes) {
    space_.reserve(memory, record_bytes, object.key, turn);
  });
}

// The grant's entry is freed before the object's is made, so no two entries ever share memory. One that was
// revoked during the copy serves too, since its writer's lease has kept it.
uint64_t Reservations::reserve_in_grant(const NewObject& object, uint64_t grant, const Sender& writer) {
  return make_draft(object, {}, writer, [&](Allocation& memory, size_t record_bytes) {
    const auto suits = [&](const Entry& entry) {
      return entry.writer_ticket == kGrantTicket && entry.writer_table == writer.table &&
             entry.owner_uid == writer.uid && entry.rows == 1 && entry.bytes >= memory.bytes;
    };
    if (registry_.state(grant) == State::kFree || !suits(registry_.entry(grant)) ||
        !registry_.has_room(record_bytes))
      fail(SHMT_NOT_FOUND, "the grant cannot be used");
    const Allocation granted = Allocation::of(registry_.entry(grant));
    lifetime_.dissolve(grant);
    if (memory.bytes < granted.bytes) placements_.shrink(granted, memory.bytes);
    memory.offset = granted.offset;
  });
}

uint64_t Reservations::reserve_grant(uint64_t earlier, uint64_t bytes, const Sender& writer) {
  if (bytes == 0 || registry_.state(earlier) == State::kFree) return 0;
  const Entry& like = registry_.entry(earlier);
  if (bytes > 8 * like.bytes || like.placement != Placement::kPool) return 0;
  Allocation memory{Placement::kPool, 0, round_up(bytes, kTensorAlignment)};
  memory.is_stayer = like.evictable == 0 && placements_[Placement::kPool].can_hold_a_page(like.bytes);
  const NewObject grant{.key = text("@grant/{:x}", clock_())};
  const auto record = encode_record(grant.key, {}, {}, "{}");
  if (!space_.reserve_if_free(memory, record.size())) return 0;
  uint64_t id = 0;
  try {
    id = add_entry(grant, record, memory, {writer.uid, writer.table, kGrantTicket});
  } catch (const Error&) {
    return 0;
  }
  const auto backed = [this, id](const std::exception_ptr& failure) {
    if (!failure) registry_.entry(id).rows = 1;
  };
  if (lifetime_.prepare(id, backed)) backed(nullptr);
  return id;
}

uint64_t Reservations::make_draft(const NewObject& object, Place place, const Sender& writer,
                                  const FindMemory& find) {
  check_key_fits_rule(object.key, object.rule, writer);
  if (object.kind > Kind::kQueue) fail(SHMT_INVALID_ARGUMENT, "there is no such kind of object");
  if (object.follows_writer && (object.writer == 0 || object.writer > kMaxWriter))
    fail(SHMT_INVALID_ARGUMENT, "there is no such writer");
  if (object.kind != Kind::kTensors && place.placement != Placement::kPool)
    fail(SHMT_UNSUPPORTED, "a stream or a queue can only be in the pool");
  const auto& [tensors, meta, nesting] = object.contents;
  const ObjectLayout layout = lay_out(tensors, object.kind);
  const auto record =
      encode_record(object.key, tensors, layout, checked_meta(meta), checked_nesting(nesting));
  if ((writer.ticket & kTicketBit) == 0 || writer.ticket == kGrantTicket)
    fail(SHMT_INVALID_ARGUMENT, "the request has no ticket");
  if (const auto id = earlier_copy(object.key, writer)) return *id;
  writer.check_still_wants(tables_);
  keys_.check_claim(object.key, object.rule, writer);

  const PlacementMemory& placement = placements_[place.placement];
  Allocation memory{place.placement, place.device, placement.charge(tensors, layout)};
  memory.is_stayer = !object.evictable && placement.can_hold_a_page(memory.bytes);
  find(memory, record.size());
  const uint64_t id = add_entry(object, record, memory, writer);
  if (const auto failure = registry_.published_id(failure_key(object.key))) lifetime_.retire(*failure);
  return id;
}

// The writer's ticket keeps its entry from being freed, so an earlier copy's work is always found.
std::optional<uint64_t> Reservations::earlier_copy(std::string_view key, const Sender& writer) const {
  if (!writer.repeated) return std::nullopt;
  const auto is_writers = [&](uint64_t id) { return writer.wrote(registry_.entry(id)); };
  std::optional<uint64_t> found;
  registry_.probe_with_claimed(registry_.hash(key), [&](uint64_t id, State) {
    if (is_writers(id)) found = id;
    return found.has_value();
  });
  if (!found) {
    const auto ended = std::ranges::find_if(ledger_.ended(), is_writers);
    found = ended == ledger_.ended().end() ? std::nullopt : std::optional(*ended);
  }
  if (found) writer.check_may_change(registry_, *found);
  return found;
}

// It releases the memory if it fails.
uint64_t Reservations::add_entry(const NewObject& object, std::span<const std::byte> record,
                                 const Allocation& memory, const Sender& writer) {
  try {
    const uint64_t id = registry_.add(object.key, record, [&](Entry& entry) {
      memory.store_in(entry);
      entry.kind = object.kind;
      entry.evictable.store(object.evictable ? 1 : 0, std::memory_order_relaxed);
      entry.owner_uid = writer.uid;
      entry.writer_ticket = writer.ticket;
      entry.writer_table = writer.table;
      entry.created_ns = clock_();
      entry.ttl_ns.store(
          object.follows_writer ? kWriterBit | object.writer : std::min(object.ttl_ns, kForever),
          std::memory_order_relaxed);
    });
    ledger_.add(id);
    return id;
  } catch (const Error&) {
    placements_.release(memory);
    std::rethrow_exception(naming_the_write(std::current_exception(), memory.bytes, object.key));
  }
}

bool Reservations::prepare(uint64_t id, Executor::Done done) {
  return lifetime_.prepare(id, [this, id, done = std::move(done)](const std::exception_ptr& failure) {
    const Entry& entry = registry_.entry(id);
    done(failure ? naming_the_write(failure, entry.bytes, registry_.record(entry).key()) : nullptr);
  });
}

State Reservations::state_for_writer(uint64_t id, const Sender& writer) const {
  const State state = registry_.state(id);
  if (state == State::kFree || state == State::kAborted)
    fail(SHMT_ABORTED, "the draft was removed, or lost its memory, before it was sealed");
  const Entry& entry = registry_.entry(id);
  writer.check_may_change(registry_, id);
  if (!writer.wrote(entry))
    fail(SHMT_PERMISSION_DENIED, "only its writer may seal {}", quote(registry_.record(entry).key()));
  return state;
}

void Reservations::publish(uint64_t id, KeyRule rule, const Sender& writer) {
  if (state_for_writer(id, writer) != State::kDraft) return;  // an earlier copy of the request has done it
  Entry& entry = registry_.entry(id);
  std::optional<uint64_t> replaced;
  try {
    replaced = keys_.check_publish(std::string(registry_.record(entry).key()), rule, writer);
  } catch (const Error&) {
    if (registry_.state(id) == State::kDraft) lifetime_.retire(id);
    throw;
  }
  if (replaced) lifetime_.seal_if_ended(*replaced);
  state_for_writer(id, writer);  // again, after what a sweep may have done
  if (rule == KeyRule::kReceipt) return deliver(id, writer);
  writer.begin_commit(tables_, entry);
  if (rule == KeyRule::kPrivate) return lifetime_.retire_quietly(id);
  // A waiting take may have had the stream that has just been sealed.
  lifetime_.publish(id, replaced && is_live(registry_.state(*replaced)) ? replaced : std::nullopt);
}

void Reservations::end_stream(uint64_t id, const Sender& writer) {
  if (state_for_writer(id, writer) == State::kOpen && !lifetime_.seal_if_ended(id)) lifetime_.retire(id);
}

void Reservations::fill_and_publish(uint64_t id, KeyRule rule, const Sender& daemon, Fill fill,
                                    Executor::Done done) {
  lifetime_.begin_work(id);
  const auto finish = [this, id, rule, daemon, done = std::move(done)](std::exception_ptr failure) {
    try {
      if (failure) std::rethrow_exception(failure);
      publish(id, rule, daemon);
    } catch (const NotFilled&) {
      if (registry_.state(id) == State::kDraft) lifetime_.retire_quietly(id);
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

void Reservations::publish_note(const std::string& key, std::string_view note, uint64_t ttl_ns, uid_t owner) {
  const Sender daemon = Sender::daemon_for(owner);
  const auto record = encode_record(key, {}, {}, "{}", note);
  Allocation none{Placement::kPool, 0, 0};
  space_.reserve(none, record.size(), key, Turn::kThorough);
  publish(add_entry({.key = key, .ttl_ns = ttl_ns}, record, none, daemon), KeyRule::kDaemons, daemon);
}

}  // namespace shmt
