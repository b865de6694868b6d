// The daemon's side of the registry: entries, their records and the index. It has no policy.
#pragma once

#include <functional>
#include <vector>

#include "daemon/registry/extents.hpp"
#include "libshm/format/registry_view.hpp"

namespace shmt {

// Each count is a power of two.
struct RegistryGeometry {
  uint32_t entries = kMaxObjects;
  uint32_t record_units = kGiB / kRecordAlignment;
  uint32_t wake_words = 1024;
  uint32_t aborts = 4096;

  uint64_t bytes() const;
  // The part that must be backed from the start. Entries and records are backed as they come into use.
  uint64_t fixed_bytes() const;
  // `memory` is zeroed.
  void format(std::span<std::byte> memory, uint64_t instance, uint64_t hash_seed) const;
};

class Registry : public RegistryView {
 public:
  struct Backing {
    std::function<void(uint64_t offset, uint64_t bytes)> commit;
    std::function<void(uint32_t count)> entries_grown;
    std::function<void(uint64_t id)> id_drawn;  // before anybody can see it
  };

  // Checks every entry and changes nothing. Throws Unsupported.
  Registry(std::span<std::byte> memory, Backing backing);
  // Finishes whatever change to the index the last daemon died in. Readers miss no key meanwhile.
  void repair_index();

  // The counters only report, so whoever can see the registry may keep its own up to date.
  void set(Counter which, uint64_t value) const { counter(which).store(value, std::memory_order_relaxed); }
  void change(Counter which, int64_t by) const { set(which, counter(which) + static_cast<uint64_t>(by)); }

  // The ids of all entries that are not free.
  std::vector<uint64_t> ids() const;
  uint64_t id_in(uint32_t slot) const { return entries[slot].tag.load().id(slot); }
  // An overwrite's draft shares its key with the object that it will replace.
  std::optional<uint64_t> find_id(std::string_view key,
                                  const std::function<bool(uint64_t id, State)>& accept) const;
  std::optional<uint64_t> published_id(std::string_view key) const;
  // That, or else a draft.
  std::optional<uint64_t> live_id(std::string_view key) const;
  // Those who wait for the key give up when they next look.
  void note_abort(uint64_t key_hash);
  void wake(uint64_t key_hash);

  void limit_records(uint64_t bytes) { record_limit_ = std::min(bytes, records.size()); }
  uint64_t record_limit() const { return record_limit_; }
  bool has_room(size_t record_bytes) const;
  // For a plan: has_room() answers as if the entry were free, until the second call.
  void suppose_free(uint64_t id);
  void suppose_kept(uint64_t id);
  // Needs room. `fill` sets the entry's own fields; then it becomes a draft. Throws Full, with no change.
  uint64_t add(std::string_view key, std::span<const std::byte> record,
               const std::function<void(Entry&)>& fill);
  // Any move but to kFree. Wakes those who wait for the key.
  void set_state(uint64_t id, State state);
  // For an entry that has ended and has no lease.
  void free(uint64_t id);

 private:
  void load_entry(uint32_t slot);
  uint32_t next_slot();
  std::optional<uint64_t> place_for_record(uint64_t room) const;
  uint64_t store_record(std::span<const std::byte> record);
  bool claim_record(uint64_t locator);
  void free_record(uint64_t locator);
  void index_entry(uint32_t slot);
  void unindex_entry(uint32_t slot);

  Backing backing_;
  Extents heap_;
  std::vector<uint32_t> free_slots_;
  uint64_t record_limit_ = records.size();
  uint64_t record_bytes_ = 0;
  uint32_t supposed_free_ = 0;
  uint64_t backed_entries_ = 0;
  uint64_t backed_records_ = 0;
};

}  // namespace shmt
