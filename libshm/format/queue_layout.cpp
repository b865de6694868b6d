#include "libshm/format/queue_layout.hpp"

#include <algorithm>
#include <cstring>

#include "libshm/base/error.hpp"
#include "libshm/base/user_text.hpp"

namespace shmt {
namespace {

enum QueuePart : size_t { kControlPart, kRingPart, kWordsPart, kBlocksPart };

// So that a message of the whole capacity has room for a plain record too.
constexpr uint64_t kRecordAllowance = 4 * kKiB;

std::vector<TensorSpec> parts_for(int64_t blocks, int64_t block_bytes) {
  // A member that dies just after it has filled a place in the ring causes a second one.
  return {{"control", SHMT_UINT8, {1, sizeof(QueueControl)}},
          {"ring", SHMT_UINT8, {2 * blocks, sizeof(RingWord)}},
          {"words", SHMT_UINT8, {blocks, sizeof(BlockWord)}},
          {"blocks", SHMT_UINT8, {blocks, block_bytes}}};
}

QueueControl& checked_control(std::byte* object, const RecordView& record) {
  std::vector<TensorSpec> parts = record.specs();
  // A stored queue may have a control of one dimension. Programs that expect only that shape would take a
  // max_deliveries of 0 for a limit, so no new queue has it.
  if (!parts.empty() && parts[kControlPart].shape.size() == 1)
    parts[kControlPart].shape.insert(parts[kControlPart].shape.begin(), 1);
  const std::vector<int64_t> blocks = parts.size() == 4 ? parts[kBlocksPart].shape : std::vector<int64_t>();
  if (blocks.size() != 2 || blocks[0] < 1 || blocks[0] > kMaxQueueBlocks || blocks[1] < 1 ||
      blocks[1] % kTensorAlignment != 0 ||
      !std::ranges::equal(parts, parts_for(blocks[0], blocks[1]), {}, &TensorSpec::shape,
                          &TensorSpec::shape)) {
    fail(SHMT_UNSUPPORTED, "queue {} has a layout that this shmtensor does not know", quote(record.key()));
  }
  return *reinterpret_cast<QueueControl*>(object);
}

template <typename T>
std::span<T> part_as(std::byte* object, const TensorView& part) {
  return {reinterpret_cast<T*>(object + part.offset), static_cast<size_t>(part.shape[0])};
}

}  // namespace

std::vector<TensorSpec> queue_tensors(uint64_t capacity) {
  const uint64_t bytes = capacity + kRecordAllowance;
  const uint64_t block_bytes = round_up(round_up(bytes, kMaxQueueBlocks) / kMaxQueueBlocks, kTensorAlignment);
  return parts_for(static_cast<int64_t>(round_up(bytes, block_bytes) / block_bytes),
                   static_cast<int64_t>(block_bytes));
}

QueueView::QueueView(std::byte* object, const RecordView& record)
    : control(checked_control(object, record)),
      ring(part_as<std::atomic<RingWord>>(object, record.tensor(kRingPart))),
      words(part_as<std::atomic<BlockWord>>(object, record.tensor(kWordsPart))),
      blocks_offset(record.tensor(kBlocksPart).offset),
      block_bytes(static_cast<uint64_t>(record.tensor(kBlocksPart).shape[1])) {}

uint64_t QueueView::capacity() const { return words.size() * block_bytes - kRecordAllowance; }

QueueStats QueueView::stats(const std::byte* object) const {
  QueueStats stats{.dropped = control.drops.load().count};
  for (uint32_t block = 0; block < words.size(); ++block) {
    const BlockWord word = words[block];
    const bool is_claimed = word.state == BlockState::kClaimed;
    if (!is_claimed && word.state != BlockState::kReady && word.state != BlockState::kPaused) continue;
    ++(is_claimed ? stats.claimed : stats.depth);
    if (word.deliveries > (is_claimed ? 1 : 0)) ++stats.failing;
    MessageHeader header{};
    std::memcpy(&header, object + offset_of(block), sizeof header);
    if (words[block].load().serial == word.serial)
      stats.oldest_put_ns = std::min(header.put_ns, stats.oldest_put_ns.value_or(UINT64_MAX));
  }
  return stats;
}

}  // namespace shmt
