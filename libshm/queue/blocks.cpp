#include "libshm/queue/blocks.hpp"

#include <algorithm>

#include "libshm/base/clock.hpp"
#include "libshm/base/system.hpp"

namespace shmt {
namespace {

// In a short queue the lowest room is still in the cache. In a long one the search for it would be long.
constexpr uint64_t kShortQueue = 32;
constexpr uint64_t kFirstPauseMs = 10, kLongestPauseMs = 1000;

}  // namespace

bool take_if_due(std::atomic<uint64_t>& next_ns, uint64_t now, uint64_t interval_ns) noexcept {
  uint64_t due = next_ns;
  // One that is far ahead was set by another time namespace's clock.
  return (now >= due || due - now > interval_ns + kSecond) &&
         next_ns.compare_exchange_strong(due, now + interval_ns);
}

bool QueueBlocks::step(Run& run, BlockState state, uint16_t who) const noexcept {
  const BlockWord next{run.word.serial, who, run.word.deliveries, state};
  BlockWord expected = run.word;
  if (!view_.words[run.block].compare_exchange_strong(expected, next)) return false;
  run.word = next;
  return true;
}

bool QueueBlocks::is_taken(BlockWord word) const noexcept {
  if (word.state != BlockState::kPart) return word.state != BlockState::kFree;
  const BlockWord first = word.who < view_.words.size() ? view_.words[word.who].load() : BlockWord{};
  return first.serial == word.serial && first.state > BlockState::kPart;
}

std::optional<Run> QueueBlocks::allocate(uint32_t count, uint16_t me) const noexcept {
  const auto blocks = static_cast<uint32_t>(view_.words.size());
  const uint32_t start = ring_.size() <= kShortQueue ? 0 : view_.control.next_block % blocks;
  auto run = allocate_between(start, blocks, count, me);
  if (!run && start > 0) run = allocate_between(0, std::min(blocks, start + count), count, me);
  if (run) view_.control.next_block.store(run->block + count, std::memory_order_relaxed);
  return run;
}

std::optional<Run> QueueBlocks::allocate_between(uint32_t first, uint32_t end, uint32_t count,
                                                 uint16_t me) const noexcept {
  // The parts of one run have the same word, so most blocks need no second look.
  BlockWord last{};
  bool last_is_taken = false;
  for (uint32_t block = first, free_blocks = 0; block < end; ++block) {
    const BlockWord word = view_.words[block];
    if (word != last) last_is_taken = is_taken(last = word);
    free_blocks = last_is_taken ? 0 : free_blocks + 1;
    if (free_blocks < count) continue;
    if (const auto run = seize(block + 1 - count, count, me)) return run;
    free_blocks = 0;
  }
  return std::nullopt;
}

std::optional<Run> QueueBlocks::seize(uint32_t first, uint32_t count, uint16_t me) const noexcept {
  const auto take = [&](uint32_t block, BlockWord wanted) {
    BlockWord seen = view_.words[block];
    return !is_taken(seen) && view_.words[block].compare_exchange_strong(seen, wanted);
  };
  const Run run{first, {++view_.control.last_serial, me, 0, BlockState::kWriting}};
  if (!take(first, run.word)) return std::nullopt;
  for (uint32_t block = first + 1; block < first + count; ++block) {
    if (take(block, {run.word.serial, static_cast<uint16_t>(first), 0, BlockState::kPart})) continue;
    free(run);
    return std::nullopt;
  }
  return run;
}

void QueueBlocks::offer(Run run, uint16_t me) const noexcept {
  if (!step(run, BlockState::kReady, me)) return;
  if (ring_.push(run.block, run.word.serial)) {
    step(run, BlockState::kReady, 0);
  } else {
    step(run, BlockState::kReady, kNobody);  // a repair offers it once the ring has room
    view_.control.needs_repair = 1;
  }
  QueueSignal& arrivals = view_.control.arrivals;
  ++arrivals.word;
  if (arrivals.sleepers > 0) futex_wake_one(arrivals.word);
}

std::optional<std::pair<MessageRing::Place, Run>> QueueBlocks::peek() const noexcept {
  while (const auto place = ring_.front()) {
    const BlockWord word = place->block < view_.words.size() ? view_.words[place->block].load() : BlockWord{};
    if (word.serial == place->serial && word.state == BlockState::kReady)
      return {{*place, {place->block, word}}};
    ring_.pop(*place);
  }
  return std::nullopt;
}

bool QueueBlocks::claim(const MessageRing::Place& place, Run& run, uint16_t me) const noexcept {
  const auto deliveries = static_cast<uint8_t>(std::min(run.word.deliveries + 1U, kMaxDeliveries));
  const BlockWord claimed{run.word.serial, me, deliveries, BlockState::kClaimed};
  if (!view_.words[run.block].compare_exchange_strong(run.word, claimed)) return false;
  run.word = claimed;
  ring_.pop(place);
  return true;
}

bool QueueBlocks::acknowledge(Run& run) const noexcept {
  return step(run, BlockState::kAcknowledged, run.word.who);
}

void QueueBlocks::give_back(Run run, uint16_t me) const noexcept {
  const uint32_t failures = run.word.deliveries, limit = view_.control.max_deliveries;
  if (limit != 0 && failures >= limit) {
    if (step(run, BlockState::kDropping, me)) count_drop(run);
  } else if (failures < kFailuresBeforePause) {
    offer(run, me);
  } else {
    const uint64_t pause_ms = kFirstPauseMs << std::min(failures - kFailuresBeforePause, 16U);
    const uint64_t due_ms = now_ns() / kMillisecond + std::min(pause_ms, kLongestPauseMs);
    if (step(run, BlockState::kPaused, static_cast<uint16_t>(due_ms))) resume_by(due_ms * kMillisecond);
  }
}

void QueueBlocks::resume_by(uint64_t time_ns) const noexcept {
  std::atomic<uint64_t>& next = view_.control.next_resume_ns;
  for (uint64_t seen = next; time_ns < seen && !next.compare_exchange_weak(seen, time_ns);) continue;
}

// The next look is never more than a second away, so a member that dies or stops here loses no message.
void QueueBlocks::resume_due(uint16_t me, uint64_t now) const noexcept {
  if (!take_if_due(view_.control.next_resume_ns, now, kLongestPauseMs * kMillisecond)) return;
  for (uint32_t block = 0; block < view_.words.size(); ++block) {
    const BlockWord word = view_.words[block];
    if (word.state != BlockState::kPaused) continue;
    const uint64_t now_ms = now_ns() / kMillisecond;
    const auto left_ms = static_cast<uint16_t>(word.who - now_ms);
    if (left_ms == 0 || left_ms > kLongestPauseMs) {
      offer({block, word}, me);
    } else {
      resume_by((now_ms + left_ms) * kMillisecond);
    }
  }
}

// Before the count moves on, the message that it names is moved on, by whoever comes.
void QueueBlocks::count_drop(Run run) const noexcept {
  for (bool is_over = false; !is_over;) {
    DropCount drops = view_.control.drops;
    if (drops.count > 0 && drops.last_block < view_.words.size()) {
      const BlockWord named = view_.words[drops.last_block];
      if (named.state == BlockState::kDropping && static_cast<uint16_t>(named.serial) == drops.last_serial)
        linger({drops.last_block, named});
    }
    // In the end it names none, because the low bits of a serial come again.
    is_over = view_.words[run.block].load() != run.word;
    const DropCount counted{drops.count + 1, static_cast<uint16_t>(run.block),
                            static_cast<uint16_t>(run.word.serial)};
    view_.control.drops.compare_exchange_strong(drops,
                                                is_over ? DropCount{drops.count, UINT16_MAX, 0} : counted);
  }
}

void QueueBlocks::linger(Run run) const noexcept {
  if (step(run, BlockState::kLingering, 0)) view_.control.needs_repair = 1;
}

void QueueBlocks::free(Run run) const noexcept {
  if (step(run, BlockState::kFree, 0)) signal_departure();
}

void QueueBlocks::signal_departure() const noexcept {
  QueueSignal& departures = view_.control.departures;
  ++departures.word;
  if (departures.sleepers > 0) futex_wake_all(departures.word);
}

}  // namespace shmt
