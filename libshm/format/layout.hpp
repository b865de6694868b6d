// Everything that lives in shared memory. docs/format.md describes it; the static_asserts fix it.
// There are no pointers and no locks here, so any process may die between any two stores.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "libshm/format/counters.hpp"
#include "libshm/format/limits.hpp"

namespace shmt {

inline constexpr uint64_t kRegistryMagic = 0x31474552544d4853;  // "SHMTREG1"
inline constexpr uint32_t kLayoutVersion = 1;
inline constexpr uint64_t kTensorAlignment = 256;
inline constexpr uint64_t kRecordAlignment = 16;
inline constexpr uint64_t kHugePage = 2 * kMiB;

struct TableSpan {
  uint64_t offset;
  uint32_t stride;
  uint32_t count;
};

// `magic` is written last, so a header that has it is whole. The first three fields keep their place in every
// layout, so that any release can purge any other's instance.
struct RegistryHeader {
  std::atomic<uint64_t> magic;
  uint32_t layout_version;
  std::atomic<uint32_t> dead;
  uint64_t required_features;  // a program that does not know one of these bits must not use the registry
  uint64_t optional_features;
  uint64_t instance;
  uint64_t hash_seed;
  TableSpan entries, index, records, wake_words, aborts, devices, counters;
  std::atomic<uint64_t> pool_span;     // only grows
  std::atomic<uint64_t> pool_shrinks;  // raised before pool pages go back to the system
  std::array<uint64_t, 9> reserved;
  std::atomic<uint64_t> is_ephemeral;  // not 0 under an --ephemeral daemon
  // The daemon writes these often, so they keep off the cache lines that every lookup reads.
  std::atomic<uint64_t> heartbeat;
  std::atomic<uint64_t> abort_count;
  std::atomic<uint64_t> last_lease_table;
  std::atomic<uint64_t> entries_used;  // entries from here on have never been written
};
static_assert(sizeof(RegistryHeader) == 288 && offsetof(RegistryHeader, dead) == 12 &&
              offsetof(RegistryHeader, entries) == 48 && offsetof(RegistryHeader, heartbeat) == 256);

// daemon/registry/transitions.hpp has the moves between them.
enum class State : uint8_t {
  kFree = 0,
  kDraft = 1,
  kOpen = 2,  // a stream that can be followed and still grows
  kSealed = 3,
  kRetired = 4,  // has ended; its memory waits for the last lease
  kAborted = 5,  // likewise, but its writer died or gave up
};
enum class Kind : uint8_t { kTensors = 0, kStream = 1, kQueue = 2 };
enum class Placement : uint8_t { kPool = 0, kNamed = 1, kCuda = 2 };

// Whether an entry in this state owns its key.
constexpr bool is_live(State state) {
  return state == State::kDraft || state == State::kOpen || state == State::kSealed;
}

constexpr bool is_published(State state) { return state == State::kSealed || state == State::kOpen; }

// An id is an entry's slot and that slot's generation, so it never comes back. A ticket is a number that a
// client draws for one request. Both go into lease tables, and the top bit tells them apart.
inline constexpr int kSlotBits = 24;
inline constexpr uint64_t kMaxGeneration = (uint64_t{1} << 39) - 1;
inline constexpr uint64_t kTicketBit = uint64_t{1} << 63;
constexpr uint32_t slot_of(uint64_t id) { return id & ((1U << kSlotBits) - 1); }

// A draft with this writer's ticket, which nobody holds, is a grant: memory for its client's next put.
inline constexpr uint64_t kGrantTicket = kTicketBit;

// The object under this prefix and a key says that the key's writer has failed. Its note is the reason.
inline constexpr std::string_view kFailurePrefix = "@failed/";
inline std::string failure_key(std::string_view key) { return std::string(kFailurePrefix).append(key); }

// An entry under this prefix is a copy of another node's object, which only its writer has.
inline constexpr std::string_view kFetchedPrefix = "@remote/";
// Under this one it is for a take, and leaves a receipt: see libshm/remote/receipt.hpp.
inline constexpr std::string_view kReceiptPrefix = "@remote/taken/";

// A sealed object that another node is taking is claimed. Only that node's takes find it, and its key is
// free. A node is known by its instance and this bit, which no id has.
inline constexpr uint64_t kClaimBit = uint64_t{1} << 63;
constexpr uint64_t claimant_of(uint64_t instance) { return instance | kClaimBit; }

// A ticket's low bits are the number of its slot in the lease table.
inline constexpr int kTicketSlotBits = 16;
constexpr uint32_t table_slot_of(uint64_t ticket) { return ticket & ((1U << kTicketSlotBits) - 1); }

// What stands in a ticket's place when its request must not be carried out any more, but its entry must stay.
constexpr uint64_t withdrawn(uint64_t ticket) { return ticket ^ (uint64_t{1} << 62); }

// An object that was given no time to live stays while its writer's process does. Its entry has this bit and
// that process's number in place of the time, and "expires" by becoming evictable.
inline constexpr uint64_t kWriterBit = uint64_t{1} << 63;
// With this bit as well it is tied to that process, and ends soon after it.
inline constexpr uint64_t kTiedBit = uint64_t{1} << 62;
// A process locks the byte with its number in the `writers` segment. No process has 0.
inline constexpr uint64_t kMaxWriter = (uint64_t{1} << 62) - 1;

// One word holds an entry's generation and state, so each transition is one store.
struct Tag {
  uint64_t bits;

  static constexpr Tag of(uint64_t id, State state) { return {id >> kSlotBits << 8 | uint8_t(state)}; }
  constexpr State state() const { return State(bits & 0xff); }
  constexpr uint64_t generation() const { return bits >> 8; }
  constexpr uint64_t id(uint32_t slot) const { return generation() << kSlotBits | slot; }
  constexpr bool operator==(const Tag&) const = default;
};

// Plain fields are written while the entry is free, before the tag announces them.
struct Entry {
  std::atomic<Tag> tag;
  std::atomic<uint64_t> key_hash;
  std::atomic<uint64_t> record;  // (offset in the record table / 16) << 32 | bytes
  uint64_t offset;               // in the host or device pool
  uint64_t bytes;
  std::atomic<uint64_t> rows;  // of a sealed stream; 1 once a grant is backed
  Kind kind;
  Placement placement;
  std::atomic<uint8_t> evictable;
  uint8_t device;
  uint32_t owner_uid;
  uint64_t device_epoch;
  uint64_t writer_ticket;  // leased by the writer from before it knows the id
  uint64_t writer_table;
  std::atomic<uint64_t> ender_ticket;  // of the request that is sealing or ending it, or that did
  uint64_t created_ns;                 // CLOCK_MONOTONIC, like every time here
  std::atomic<uint64_t> ttl_ns;        // counted from the seal; 0 is none; or see kWriterBit
  std::atomic<uint64_t> expires_ns;
  std::atomic<uint64_t> kept_bytes;  // if not 0, an ended stream has given back all but these
  std::atomic<uint64_t> replaces;    // the id that it overwrites, which recovery ends; later its claimant

  uint64_t claimant() const {
    const uint64_t value = replaces;
    return (value & kClaimBit) != 0 ? value : 0;
  }
  bool follows_writer() const { return (ttl_ns & kWriterBit) != 0; }
  bool is_tied() const { return follows_writer() && (ttl_ns & kTiedBit) != 0; }
  bool expires_to_evictable() const { return follows_writer() && !is_tied(); }
  uint64_t occupied_bytes() const {
    const uint64_t kept = kept_bytes;
    return kept != 0 && kept < bytes ? kept : bytes;
  }
};
static_assert(sizeof(Entry) == 128 && offsetof(Entry, kind) == 48 && offsetof(Entry, kept_bytes) == 112);

// A cell never moves, and `overflow` is raised before a key is stored past its group and lowered after that
// key has gone. So a lookup needs no retry, and a daemon that dies midway leaves at worst a count that is too
// high.
struct IndexGroup {
  std::atomic<uint32_t> overflow;
  std::array<std::atomic<uint32_t>, 15> cells;  // the hash's top byte << 24 | slot + 1, or 0
};
static_assert(sizeof(IndexGroup) == 64);

// `epoch` is 0 while the rest is written, and new for every pool that is ever allocated.
struct DeviceRecord {
  std::atomic<uint64_t> epoch;
  uint64_t bytes;
  std::array<uint8_t, 16> uuid;
  std::array<uint8_t, 64> ipc_handle;
  uint64_t fd_epoch;  // the epoch again, if the pool is shared by descriptor
  std::array<uint64_t, 3> reserved;
};
static_assert(sizeof(DeviceRecord) == 128);

// The start of a stream's memory. Rows are copied first and counted after, so a counted row is whole.
struct StreamControl {
  static constexpr uint64_t kEnded = uint64_t{1} << 63;

  std::atomic<uint64_t> progress;  // rows, and kEnded
  std::atomic<uint32_t> sleep;     // a futex; odd while a follower may be asleep
};
static_assert(sizeof(StreamControl) <= kTensorAlignment);

// A lease table is this header and then, up to the end of the file, slots that hold an id, a ticket or 0.
struct LeaseTableHeader {
  uint32_t pid;  // for people to read; nothing is decided by it
  uint32_t uid;
  uint64_t dropped;     // set by the daemon when it has found the lock gone
  uint64_t counted_in;  // the inode of the segment in which the owner counts every id that it holds
  std::array<uint64_t, 5> reserved;
};
static_assert(sizeof(LeaseTableHeader) == 64);
inline constexpr uint32_t kFirstLeaseSlots = 64;
constexpr size_t lease_table_bytes(size_t slots) {
  return sizeof(LeaseTableHeader) + slots * sizeof(uint64_t);
}

uint64_t hash_text(std::string_view text, uint64_t seed);

}  // namespace shmt
