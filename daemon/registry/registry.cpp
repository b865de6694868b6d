#include "daemon/registry/registry.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include <cassert>

#include "daemon/registry/transitions.hpp"
#include "libshm/base/error.hpp"
#include "libshm/base/system.hpp"

namespace shmt {
namespace {

constexpr uint64_t kEntryStep = 512;
constexpr uint64_t kRecordStep = 128 * kKiB;
constexpr uint64_t kHeaderRoom = 1024;

// A table doubles until it grows by `step`, so that the first put does not wait for many pages.
uint64_t grown_to_hold(uint64_t needed, uint64_t step) {
  return round_up(needed, std::min(std::bit_ceil(needed), step));
}

void place_tables(const RegistryGeometry& geometry, RegistryHeader& header) {
  uint64_t end = kHeaderRoom;
  const auto next = [&](uint32_t stride, uint32_t count) {
    return TableSpan{std::exchange(end, round_up(end + uint64_t{stride} * count, 64)), stride, count};
  };
  header.counters = next(sizeof(uint64_t), 128);
  header.devices = next(sizeof(DeviceRecord), kMaxDevicePools);
  header.wake_words = next(sizeof(uint32_t), geometry.wake_words);
  header.aborts = next(sizeof(uint64_t), geometry.aborts);
  header.index = next(sizeof(IndexGroup), std::max(geometry.entries / 8, 1U));  // about half full at most
  header.entries = next(sizeof(Entry), geometry.entries);
  header.records = next(kRecordAlignment, geometry.record_units);
}

// Every change of state is this one store.
void store_state(Entry& entry, uint64_t id, State state) {
  assert(is_transition(entry.tag.load().state(), state));
  entry.tag = Tag::of(id, state);
}

uint64_t record_offset(uint64_t locator) { return (locator >> 32) * kRecordAlignment; }
uint64_t record_room(uint64_t locator) { return round_up(static_cast<uint32_t>(locator), kRecordAlignment); }

}  // namespace

uint64_t RegistryGeometry::bytes() const {
  RegistryHeader header{};
  place_tables(*this, header);
  return header.records.offset + record_units * kRecordAlignment;
}

uint64_t RegistryGeometry::fixed_bytes() const {
  RegistryHeader header{};
  place_tables(*this, header);
  return header.entries.offset;
}

void RegistryGeometry::format(std::span<std::byte> memory, uint64_t instance, uint64_t hash_seed) const {
  auto& header = *reinterpret_cast<RegistryHeader*>(memory.data());
  header.layout_version = kLayoutVersion;
  header.instance = instance;
  header.hash_seed = hash_seed;
  place_tables(*this, header);
  header.magic = kRegistryMagic;
}

Registry::Registry(std::span<std::byte> memory, Backing backing)
    : RegistryView(memory), backing_(std::move(backing)), heap_(records.size()) {
  for (uint32_t slot = entries_used(); slot-- > 0;) load_entry(slot);
}

void Registry::load_entry(uint32_t slot) {
  const Entry& entry = entries[slot];
  const Tag tag = entry.tag.load();
  if (tag.state() == State::kFree) {
    if (tag.generation() < kMaxGeneration) free_slots_.push_back(slot);
    return;
  }
  if (tag.state() > State::kAborted || tag.generation() > kMaxGeneration ||
      hash(record(entry).key()) != entry.key_hash || !claim_record(entry.record)) {
    fail(SHMT_UNSUPPORTED, "the registry is damaged in entry {}", slot);
  }
}

void Registry::repair_index() {
  std::vector<bool> indexed(entries_used());
  std::vector<uint32_t> overflows(index.size());
  const uint32_t mask = index.size() - 1;
  for (uint32_t group = 0; group < index.size(); ++group) {
    for (auto& stored : index[group].cells) {
      const uint32_t cell = stored.load(std::memory_order_relaxed);
      if (cell == 0) continue;
      const uint32_t slot = slot_of(cell) - 1;
      if (slot >= indexed.size() || indexed[slot] || !is_live(entries[slot].tag.load().state()) ||
          cell != index_cell(entries[slot].key_hash, slot)) {
        stored = 0;
        continue;
      }
      indexed[slot] = true;
      for (uint64_t at = entries[slot].key_hash; (at & mask) != group; ++at) ++overflows[at & mask];
    }
  }
  for (uint32_t group = 0; group < index.size(); ++group) {
    if (index[group].overflow != overflows[group]) index[group].overflow = overflows[group];
  }
  for (uint32_t slot = 0; slot < indexed.size(); ++slot) {
    if (!indexed[slot] && is_live(entries[slot].tag.load().state())) index_entry(slot);
  }
}

std::vector<uint64_t> Registry::ids() const {
  std::vector<uint64_t> result;
  for (uint32_t slot = 0; slot < entries_used(); ++slot) {
    if (entries[slot].tag.load().state() != State::kFree) result.push_back(id_in(slot));
  }
  return result;
}

std::optional<uint64_t> Registry::find_id(std::string_view key,
                                          const std::function<bool(uint64_t, State)>& accept) const {
  std::optional<uint64_t> found;
  probe(hash(key), [&](uint64_t id, State state) {
    if (accept(id, state) && record(entry(id)).key() == key) found = id;
    return found.has_value();
  });
  return found;
}

std::optional<uint64_t> Registry::published_id(std::string_view key) const {
  return find_id(key, [](uint64_t, State state) { return is_published(state); });
}

std::optional<uint64_t> Registry::live_id(std::string_view key) const {
  const auto published = published_id(key);
  return published ? published : find_id(key, [](uint64_t, State) { return true; });
}

bool Registry::has_room(size_t record_bytes) const {
  return (!free_slots_.empty() || supposed_free_ > 0 || entries_used() < entries.size()) &&
         place_for_record(round_up(record_bytes, kRecordAlignment));
}

void Registry::suppose_free(uint64_t id) {
  free_record(entry(id).record);
  ++supposed_free_;
}

void Registry::suppose_kept(uint64_t id) {
  claim_record(entry(id).record);
  --supposed_free_;
}

// Records may spread over twice their limit, so that fragments seldom refuse one that is within it.
std::optional<uint64_t> Registry::place_for_record(uint64_t room) const {
  if (record_bytes_ + room > record_limit_) return std::nullopt;
  return heap_.find(room, [&](uint64_t offset) { return offset + room <= 2 * record_limit_; });
}

bool Registry::claim_record(uint64_t locator) {
  if (!heap_.claim(record_offset(locator), record_room(locator))) return false;
  record_bytes_ += record_room(locator);
  return true;
}

// Leaves the slot on the free list.
uint32_t Registry::next_slot() {
  if (!free_slots_.empty()) return free_slots_.back();
  const uint32_t slot = entries_used();
  if (slot >= backed_entries_) {
    const uint64_t count = std::min<uint64_t>(grown_to_hold(slot + 1, kEntryStep), entries.size());
    const TableSpan& table = header().entries;
    backing_.commit(table.offset + uint64_t{slot} * table.stride, (count - slot) * table.stride);
    backing_.entries_grown(static_cast<uint32_t>(count));
    backed_entries_ = count;
  }
  // From a generation of the instance's own, so that an id from a purged one names nothing here.
  entries[slot].tag = Tag::of(header().instance % (kMaxGeneration / 16) << kSlotBits, State::kFree);
  header().entries_used = slot + 1;
  return free_slots_.emplace_back(slot);
}

uint64_t Registry::store_record(std::span<const std::byte> record) {
  const uint64_t room = round_up(record.size(), kRecordAlignment);
  const auto offset = place_for_record(room);
  if (!offset) fail(SHMT_FULL, "the registry has no room for more keys and metadata (remove some objects)");
  if (*offset + room > backed_records_) {
    const uint64_t end = std::min(grown_to_hold(*offset + room, kRecordStep), records.size());
    backing_.commit(header().records.offset + backed_records_, end - backed_records_);
    backed_records_ = end;
  }
  const uint64_t locator = *offset / kRecordAlignment << 32 | record.size();
  claim_record(locator);
  std::ranges::copy(record, &records[*offset]);
  return locator;
}

void Registry::free_record(uint64_t locator) {
  // A snapshot that copies the range's next contents must then see that the entry has moved on.
  std::atomic_thread_fence(std::memory_order_release);
  heap_.release(record_offset(locator), record_room(locator));
  record_bytes_ -= record_room(locator);
}

uint64_t Registry::add(std::string_view key, std::span<const std::byte> record,
                       const std::function<void(Entry&)>& fill) {
  const uint32_t slot = next_slot();
  const uint64_t id = id_in(slot) + (uint64_t{1} << kSlotBits);
  backing_.id_drawn(id);
  Entry& entry = entries[slot];
  entry.record.store(store_record(record), std::memory_order_relaxed);
  free_slots_.pop_back();
  entry.key_hash.store(hash(key), std::memory_order_relaxed);
  entry.rows.store(0, std::memory_order_relaxed);
  entry.ender_ticket.store(0, std::memory_order_relaxed);
  entry.expires_ns.store(0, std::memory_order_relaxed);
  entry.kept_bytes.store(0, std::memory_order_relaxed);
  entry.replaces.store(0, std::memory_order_relaxed);
  fill(entry);
  store_state(entry, id, State::kDraft);
  index_entry(slot);
  return id;
}

void Registry::set_state(uint64_t id, State state) {
  store_state(entry(id), id, state);
  if (!is_live(state)) unindex_entry(slot_of(id));
  if (state != State::kRetired) wake(entry(id).key_hash);
}

void Registry::note_abort(uint64_t key_hash) {
  aborts.wrapped(header().abort_count) = key_hash;
  ++header().abort_count;
}

void Registry::wake(uint64_t key_hash) {
  ++wake_words.wrapped(key_hash);
  futex_wake_all(wake_words.wrapped(key_hash));
}

void Registry::free(uint64_t id) {
  store_state(entry(id), id, State::kFree);
  free_record(entry(id).record);
  if (id >> kSlotBits < kMaxGeneration) free_slots_.push_back(slot_of(id));
}

void Registry::index_entry(uint32_t slot) {
  const uint64_t key_hash = entries[slot].key_hash;
  for (uint64_t at = key_hash;; ++at) {
    IndexGroup& group = index.wrapped(at);
    if (const auto cell = std::find(group.cells.begin(), group.cells.end(), 0U); cell != group.cells.end()) {
      *cell = index_cell(key_hash, slot);
      return;
    }
    ++group.overflow;
  }
}

void Registry::unindex_entry(uint32_t slot) {
  const uint64_t key_hash = entries[slot].key_hash;
  for (uint32_t steps = 0; steps < index.size(); ++steps) {
    auto& cells = index.wrapped(key_hash + steps).cells;
    if (const auto cell = std::find(cells.begin(), cells.end(), index_cell(key_hash, slot));
        cell != cells.end()) {
      *cell = 0;
      while (steps > 0) --index.wrapped(key_hash + --steps).overflow;
      return;
    }
  }
}

}  // namespace shmt
