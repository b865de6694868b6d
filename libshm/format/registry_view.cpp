#include "libshm/format/registry_view.hpp"

#include <algorithm>
#include <bit>

#include "libshm/base/error.hpp"

namespace shmt {
namespace {

[[noreturn]] void fail_damaged(const char* part) {
  fail(SHMT_UNSUPPORTED, "the registry is damaged in its {}", part);
}

// Hands out the tables in the order in which they lie, so that none overlaps another or the header.
class TableChecker {
 public:
  explicit TableChecker(std::span<std::byte> memory) : memory_(memory) {}

  template <typename T>
  Table<T> next(const TableSpan& span, const char* name) {
    const uint64_t bytes = uint64_t{span.stride} * span.count;
    if (span.stride < sizeof(T) || span.stride % alignof(T) != 0 || span.offset % 64 != 0 ||
        !std::has_single_bit(span.count) || span.offset < end_ || span.offset > memory_.size() ||
        bytes > memory_.size() - span.offset) {
      fail_damaged(name);
    }
    end_ = span.offset + bytes;
    return {memory_.data(), span};
  }

 private:
  std::span<std::byte> memory_;
  uint64_t end_ = sizeof(RegistryHeader);
};

}  // namespace

RegistryView::RegistryView(std::span<std::byte> memory)
    : header_(reinterpret_cast<RegistryHeader*>(memory.data())) {
  if (memory.size() < sizeof(RegistryHeader) || header_->magic.load() != kRegistryMagic)
    fail_damaged("header");
  if (header_->layout_version != kLayoutVersion || header_->required_features != 0) {
    fail(SHMT_UNSUPPORTED,
         "the registry has layout {} with features {:#x}, which needs a newer shmtensor than {}",
         header_->layout_version, header_->required_features, SHMT_VERSION);
  }
  hash_seed_ = header_->hash_seed;
  TableChecker tables(memory);
  counters = tables.next<std::atomic<uint64_t>>(header_->counters, "counters");
  devices = tables.next<DeviceRecord>(header_->devices, "devices");
  wake_words = tables.next<std::atomic<uint32_t>>(header_->wake_words, "wake words");
  aborts = tables.next<std::atomic<uint64_t>>(header_->aborts, "aborts");
  index = tables.next<IndexGroup>(header_->index, "index");
  entries = tables.next<Entry>(header_->entries, "entries");
  const auto heap = tables.next<std::byte>(header_->records, "records");
  if (header_->records.stride != kRecordAlignment) fail_damaged("records");
  records = {&heap[0], heap.size() * kRecordAlignment};
  if (counters.size() < kCounters.size() || entries.size() >= 1U << kSlotBits ||
      entries.size() > uint64_t{index.size()} * std::tuple_size_v<decltype(IndexGroup::cells)>) {
    fail_damaged("header");
  }
}

uint32_t RegistryView::entries_used() const {
  return std::min<uint64_t>(header_->entries_used.load(std::memory_order_acquire), entries.size());
}

State RegistryView::state(uint64_t id) const {
  if (slot_of(id) >= entries_used()) return State::kFree;
  const Tag tag = entry(id).tag.load(std::memory_order_acquire);
  return tag.id(slot_of(id)) == id ? tag.state() : State::kFree;
}

std::span<std::byte> RegistryView::record_bytes(uint64_t locator) const {
  const uint64_t offset = (locator >> 32) * kRecordAlignment;
  const uint64_t bytes = static_cast<uint32_t>(locator);
  if (offset + bytes > records.size()) fail_damaged("entries");
  return records.subspan(offset, bytes);
}

std::optional<Snapshot> RegistryView::snapshot(uint32_t slot) const {
  const Entry& entry = entries[slot];
  // An object changes a handful of times in its life, so only a slot that is reused again and again runs out.
  for (int attempt = 0; attempt < 16; ++attempt) {
    const Tag tag = entry.tag.load(std::memory_order_acquire);
    if (tag.state() == State::kFree) break;
    const uint64_t locator = entry.record.load(std::memory_order_acquire);
    const auto bytes = record_bytes(locator);
    Snapshot copy{tag.id(slot),
                  tag.state(),
                  entry.kind,
                  entry.placement,
                  entry.evictable.load() != 0,
                  entry.expires_to_evictable(),
                  entry.owner_uid,
                  entry.offset,
                  entry.bytes,
                  entry.occupied_bytes(),
                  entry.rows.load(),
                  entry.writer_ticket,
                  entry.created_ns,
                  entry.expires_ns.load(),
                  {bytes.begin(), bytes.end()},
                  tag.state() == State::kSealed && entry.claimant() != 0};
    std::atomic_thread_fence(std::memory_order_acquire);
    if (entry.tag.load() == tag && entry.record.load() == locator) return copy;
  }
  return std::nullopt;
}

bool RegistryView::aborted_since(uint64_t& seen, uint64_t key_hash) const {
  const uint64_t count = header().abort_count.load();
  seen = std::max(seen, count - std::min<uint64_t>(count, aborts.size()));
  while (seen < count) {
    if (aborts.wrapped(seen++).load() == key_hash) return true;
  }
  return false;
}

std::optional<Snapshot> RegistryView::find(std::string_view key) const {
  const uint64_t key_hash = hash(key);
  while (true) {
    const uint32_t wakes = wake_words.wrapped(key_hash);
    std::optional<Snapshot> found;
    const bool published = probe(key_hash, [&](uint64_t id, State) {
      auto copy = snapshot(slot_of(id));
      if (copy && is_live(copy->state) && copy->record().key() == key) found = std::move(copy);
      return found && is_published(found->state);
    });
    // An overwrite meanwhile can hide both the old entry and the new.
    if (published || wake_words.wrapped(key_hash) == wakes) return found;
  }
}

}  // namespace shmt
