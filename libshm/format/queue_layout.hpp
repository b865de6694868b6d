// A queue is one sealed object, which its users change in place with no lock and no daemon.
//
// A message lies in a run of blocks, and the first block's word says all that is true of it. Each step is one
// compare-and-swap of that word, which names the member who must take the next step. So whoever finds a
// member dead can take that step instead. The ring only gives the order.
#pragma once

#include <optional>
#include <vector>

#include "libshm/format/layout.hpp"
#include "libshm/format/record.hpp"

namespace shmt {

inline constexpr uint32_t kMaxQueueBlocks = 16384;
inline constexpr uint32_t kMaxQueueMembers = 4096;
inline constexpr uint32_t kMaxDeliveries = 255;  // and a message's count stays there

// As a member, one that is always dead.
inline constexpr uint16_t kNobody = UINT16_MAX;

enum class BlockState : uint8_t {
  kFree = 0,
  kPart = 1,  // of the run that starts at `who`, for as long as that has the same serial and is not free
  kWriting = 2,
  kReady = 3,  // `who` has yet to put it in the ring, unless that is 0
  kClaimed = 4,
  kAcknowledged = 5,  // its consumer still reads it
  kDropping = 6,      // and may not be counted yet
  kLingering = 7,     // over, but a forked child or an earlier consumer may still read it
  kPaused = 8,  // it keeps failing; `who` is the low bits of the millisecond at which it is offered again
};

struct alignas(8) BlockWord {
  uint32_t serial = 0;
  uint16_t who = 0;  // a member's slot, plus 1
  uint8_t deliveries = 0;
  BlockState state = BlockState::kFree;

  bool operator==(const BlockWord&) const = default;
};

struct alignas(8) RingWord {
  uint32_t serial;
  uint16_t block;
  uint16_t lap;  // of the position that it was written for, plus 1
};

// The count names the last message that it includes, so that none is counted twice or not at all.
struct alignas(8) DropCount {
  uint32_t count;
  uint16_t last_block;
  uint16_t last_serial;  // its low bits
};

// A sleeper that dies leaves the count too high, which costs only a system call.
struct alignas(64) QueueSignal {
  std::atomic<uint32_t> word;
  std::atomic<uint32_t> sleepers;
};

// While this holds, only puts that began to wait no later than `since_ms` take room. The times are low bits.
struct alignas(8) SavedRoom {
  uint32_t since_ms = 0;
  uint32_t until_ms = 0;

  bool operator==(const SavedRoom&) const = default;
};

// A queue is made with zeros in all of it but `max_deliveries`.
struct QueueControl {
  alignas(64) std::atomic<uint64_t> tail;
  std::atomic<uint32_t> last_serial;
  std::atomic<uint32_t> next_block;  // where a search for room starts in a long queue
  alignas(64) std::atomic<uint64_t> head;
  QueueSignal arrivals, departures;
  alignas(64) std::atomic<uint64_t> next_repair_ns;
  std::atomic<DropCount> drops;
  uint32_t max_deliveries;             // 0 is no limit
  std::atomic<uint32_t> needs_repair;  // although no member has died
  std::atomic<uint32_t> members_used;
  std::atomic<uint32_t> savings_ended;  // how many of the departures' signals were only that
  std::atomic<SavedRoom> saved;
  std::atomic<uint64_t> next_resume_ns;  // when a paused message may be due
  alignas(64) std::array<std::atomic<uint64_t>, kMaxQueueMembers> members;  // lease tables' numbers, or 0
};
static_assert(offsetof(QueueControl, arrivals) == 128 && offsetof(QueueControl, members) == 320);
static_assert(std::atomic<BlockWord>::is_always_lock_free && std::atomic<RingWord>::is_always_lock_free);

// The start of a message. Its record follows, and its tensors from the next multiple of kTensorAlignment.
struct MessageHeader {
  uint64_t put_ns;
  uint64_t data_bytes;
  uint64_t record_bytes;
};

// What a consumer holds in its lease table while it can read a message.
constexpr uint64_t message_mark(uint64_t queue_id, uint32_t serial) {
  return kTicketBit | (queue_id * 0x9e3779b97f4a7c15 + serial);
}

// The tensors of a queue's object.
std::vector<TensorSpec> queue_tensors(uint64_t capacity);

struct QueueStats {
  uint64_t depth = 0;
  uint64_t claimed = 0;
  uint64_t dropped = 0;
  uint64_t failing = 0;
  std::optional<uint64_t> oldest_put_ns;  // among those that wait or are claimed
};

// Where a queue's parts lie in a mapping of its object.
struct QueueView {
  // Throws Unsupported unless the record is a queue's.
  QueueView(std::byte* object, const RecordView& record);

  // `object` is a mapping that includes the blocks.
  QueueStats stats(const std::byte* object) const;
  // What was asked for, rounded up to whole blocks.
  uint64_t capacity() const;
  uint64_t offset_of(uint32_t block) const { return blocks_offset + block * block_bytes; }

  QueueControl& control;
  std::span<std::atomic<RingWord>> ring;
  std::span<std::atomic<BlockWord>> words;
  uint64_t blocks_offset;
  uint64_t block_bytes;
};

}  // namespace shmt
