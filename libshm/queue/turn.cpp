#include "libshm/queue/turn.hpp"

#include <utility>

#include "libshm/process/fork.hpp"

namespace shmt {
namespace {

constexpr uint32_t kSavingMs = 300;
// In a busy queue most waits are shorter, and taking turns would only slow them.
constexpr uint64_t kWaitBeforeSaving = 5 * kMillisecond;
constexpr uint64_t kLongestParking = kSecond;
constexpr uint64_t kMostPatience = 60 * kSecond;

uint32_t low_ms(uint64_t time_ns) { return static_cast<uint32_t>(time_ns / kMillisecond); }

bool holds_now(SavedRoom saved) {
  return saved != SavedRoom{} && saved.until_ms - low_ms(now_ns()) <= kSavingMs;
}

void end_saving(const QueueView& view, const QueueBlocks& blocks, SavedRoom saved) {
  if (saved == SavedRoom{} || !view.control.saved.compare_exchange_strong(saved, {})) return;
  ++view.control.savings_ended;
  blocks.signal_departure();
}

}  // namespace

bool is_room_saved(const QueueView& view) { return holds_now(view.control.saved); }

void end_lapsed_saving(const QueueView& view, const QueueBlocks& blocks) {
  if (const SavedRoom saved = view.control.saved; !holds_now(saved)) end_saving(view, blocks, saved);
}

bool RoomTurn::is_behind_another() const {
  const SavedRoom saved = view_.control.saved;
  return holds_now(saved) && static_cast<int32_t>(low_ms(since_ns_) - saved.since_ms) > 0;
}

void RoomTurn::go_on_waiting() {
  const uint64_t now = now_ns();
  const uint32_t before = std::exchange(departures_, departures());
  const bool some_left = departures_ != before;
  if (some_left && fits_between_stuck()) {
    // If it gave way only because the consumers are slow, it now knows how slow.
    if (std::exchange(has_given_way_, false))
      patience_ns_ = std::min(patience_ns_ + 2 * (now - save_until_ns_), kMostPatience);
    save_until_ns_ = now + patience_ns_;
  }

  if (now < save_until_ns_) {
    SavedRoom seen = view_.control.saved;
    const SavedRoom renewed{low_ms(since_ns_), low_ms(now) + kSavingMs};
    if (now - since_ns_ >= kWaitBeforeSaving && !is_behind_another() &&
        view_.control.saved.compare_exchange_strong(seen, renewed))
      own_ = renewed;
  } else if (save_until_ns_ != 0 && !std::exchange(has_given_way_, true)) {
    stuck_.clear();
    for (uint32_t block = 0; block < view_.words.size(); ++block) {
      const BlockWord word = view_.words[block];
      if (word.deliveries > 0 && word.state != BlockState::kFree) stuck_.insert(word.serial);
    }
    stop_saving();
  }
}

bool RoomTurn::is_stuck(BlockWord word) const {
  if (word.state == BlockState::kFree) return false;
  // A claimed one counts its present delivery too.
  return word.deliveries >= kFailuresBeforePause + (word.state == BlockState::kClaimed ? 1 : 0) ||
         (word.deliveries > 0 && stuck_.contains(word.serial));
}

// If it does not, saving would hold up the others for nothing.
bool RoomTurn::fits_between_stuck() const {
  std::optional<uint32_t> in_the_way;  // the serial of the last stuck message, whose parts follow it
  for (uint32_t block = 0, gap = 0; block < view_.words.size(); ++block) {
    const BlockWord word = view_.words[block];
    if (is_stuck(word)) in_the_way = word.serial;
    gap = word.serial == in_the_way ? 0 : gap + 1;
    if (gap == count_) return true;
  }
  return false;
}

void RoomTurn::stop_saving() { end_saving(view_, blocks_, std::exchange(own_, {})); }

void ParkedTurn::park(std::unique_ptr<RoomTurn> turn) {
  const std::lock_guard lock(process_mutex());
  // The larger one is the one that could starve.
  if (turn_ && turn_->count() > turn->count() && now_ns() - parked_ns_ < kLongestParking) return;
  turn_ = std::move(turn);
  thread_ = std::this_thread::get_id();
  parked_ns_ = now_ns();
  is_parked_ = true;
}

std::unique_ptr<RoomTurn> ParkedTurn::resume(uint32_t count) {
  if (!is_parked_) return nullptr;
  const std::lock_guard lock(process_mutex());
  if (!turn_) return nullptr;
  const bool is_fresh = now_ns() - parked_ns_ < kLongestParking;
  if (is_fresh && turn_->count() != count && thread_ != std::this_thread::get_id()) return nullptr;
  is_parked_ = false;
  std::unique_ptr<RoomTurn> turn = std::move(turn_);
  return is_fresh && turn->count() == count ? std::move(turn) : nullptr;
}

}  // namespace shmt
