// The registry's tables, as the daemon, clients and tools all find them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "libshm/format/layout.hpp"
#include "libshm/format/record.hpp"

namespace shmt {

template <typename T>
class Table {
 public:
  Table() = default;
  Table(std::byte* registry, const TableSpan& span)
      : first_(registry + span.offset), stride_(span.stride), count_(span.count) {}

  T& operator[](size_t index) const { return *reinterpret_cast<T*>(first_ + index * stride_); }
  uint32_t size() const { return count_; }
  // The element that a hash or a running count falls on; such tables have a power of two of them.
  T& wrapped(uint64_t number) const { return (*this)[number & (count_ - 1)]; }

 private:
  std::byte* first_ = nullptr;
  uint32_t stride_ = 0;
  uint32_t count_ = 0;
};

// A private copy of an entry and its record, for those who hold no lease.
struct Snapshot {
  uint64_t id;
  State state;
  Kind kind;
  Placement placement;
  bool evictable, expires_to_evictable;
  uint32_t owner_uid;
  uint64_t offset, bytes, occupied_bytes, rows, writer_ticket, created_ns, expires_ns;
  std::vector<std::byte> record_bytes;
  bool is_claimed;

  RecordView record() const { return {record_bytes, bytes}; }
};

class RegistryView {
 public:
  // Throws Unsupported if the header is not whole, is of a newer layout, or points outside `memory`.
  explicit RegistryView(std::span<std::byte> memory);

  RegistryHeader& header() const { return *header_; }
  std::atomic<uint64_t>& counter(Counter which) const { return counters[static_cast<size_t>(which)]; }
  Entry& entry(uint64_t id) const { return entries[slot_of(id)]; }
  uint32_t entries_used() const;

  // kFree if the id's entry has been reused, or never was one.
  State state(uint64_t id) const;

  uint64_t hash(std::string_view key) const { return hash_text(key, hash_seed_); }
  static uint32_t index_cell(uint64_t hash, uint32_t slot) { return hash >> 56 << kSlotBits | (slot + 1); }

  // Calls visit(id, state) for each live entry with this hash that is not claimed, until it returns true.
  // Without a lease the entry may be reused at any moment, and its key must still be compared.
  template <typename Visit>
  bool probe(uint64_t hash, Visit visit) const {
    return probe_with_claimed(
        hash, [&](uint64_t id, State state) { return entry(id).claimant() == 0 && visit(id, state); });
  }
  template <typename Visit>
  bool probe_with_claimed(uint64_t hash, Visit visit) const {
    for (uint32_t step = 0; step < index.size(); ++step) {
      const IndexGroup& group = index.wrapped(hash + step);
      for (const auto& stored : group.cells) {
        const uint32_t cell = stored.load(std::memory_order_acquire);
        const uint32_t slot = slot_of(cell) - 1;
        if (cell >> kSlotBits != hash >> 56 || slot >= entries.size()) continue;
        const Tag tag = entries[slot].tag.load(std::memory_order_acquire);
        if (!is_live(tag.state()) || entries[slot].key_hash.load(std::memory_order_relaxed) != hash) continue;
        if (visit(tag.id(slot), tag.state())) return true;
      }
      if (group.overflow.load(std::memory_order_acquire) == 0) break;
    }
    return false;
  }

  // In place: for the daemon, and for the holder of a lease on an entry that is past its draft.
  RecordView record(const Entry& entry) const { return {record_bytes(entry.record.load()), entry.bytes}; }
  std::span<std::byte> record_bytes(uint64_t locator) const;

  // Nothing if the slot is free, or keeps changing.
  std::optional<Snapshot> snapshot(uint32_t slot) const;
  // Whether a key with this hash was aborted since the count of aborts was `seen`, which it moves on.
  bool aborted_since(uint64_t& seen, uint64_t key_hash) const;
  // The published entry with this key, or else a draft of it.
  std::optional<Snapshot> find(std::string_view key) const;

  Table<Entry> entries;
  Table<IndexGroup> index;
  Table<std::atomic<uint32_t>> wake_words;  // futexes, by key hash: bumped when a key is published or aborted
  Table<std::atomic<uint64_t>> aborts;      // a ring of the key hashes of the latest aborts
  Table<DeviceRecord> devices;
  Table<std::atomic<uint64_t>> counters;
  std::span<std::byte> records;

 private:
  RegistryHeader* header_;
  uint64_t hash_seed_;
};

}  // namespace shmt
