#include "daemon/store/grants.hpp"

namespace shmt {

uint64_t Grants::give(const Entry& like, uint64_t bytes, const Sender& sender) {
  if (bytes == 0 || bytes > 8 * like.bytes || like.placement != Placement::kPool) return 0;
  Allocation memory{Placement::kPool, 0, round_up(bytes, kTensorAlignment)};
  memory.is_stayer = like.evictable == 0 && placements_[Placement::kPool].can_hold_a_page(like.bytes);
  const std::string key = text("@grant/{:x}", clock_());
  const auto record = encode_record(key, {}, {}, "{}");
  if (!space_.reserve_if_free(memory, record.size())) return 0;

  uint64_t id = 0;
  try {
    id = registry_.add(key, record, [&](Entry& entry) {
      memory.store_in(entry);
      entry.kind = Kind::kTensors;
      entry.evictable.store(0, std::memory_order_relaxed);
      entry.owner_uid = sender.uid;
      entry.writer_ticket = kGrantTicket;
      entry.writer_table = sender.table;
      entry.created_ns = clock_();
      entry.ttl_ns = 0;
    });
  } catch (const Error&) {
    placements_.release(memory);
    return 0;
  }
  ledger_.add(id);
  const auto backed = [this, id](const std::exception_ptr& failure) {
    if (!failure) registry_.entry(id).rows = 1;
  };
  if (lifetime_.prepare(id, backed)) backed(nullptr);
  return id;
}

// One that was revoked during the copy serves too, since its writer's lease has kept it.
Allocation Grants::surrender(uint64_t id, uint64_t bytes, size_t record_bytes, const Sender& sender) {
  const auto is_senders = [&](const Entry& entry) {
    return entry.writer_ticket == kGrantTicket && entry.writer_table == sender.table &&
           entry.owner_uid == sender.uid && entry.kind == Kind::kTensors && entry.rows == 1 &&
           entry.bytes >= bytes;
  };
  if (registry_.state(id) == State::kFree || !is_senders(registry_.entry(id)) ||
      !registry_.has_room(record_bytes))
    fail(SHMT_NOT_FOUND, "the grant cannot be used");
  Allocation memory = Allocation::of(registry_.entry(id));
  lifetime_.dissolve(id);
  if (bytes < memory.bytes) placements_.shrink(memory, bytes);
  memory.bytes = bytes;
  return memory;
}

}  // namespace shmt
