#include "libshm/queue/turn.hpp"

#include <utility>

namespace shmt {
namespace {

constexpr uint32_t kSavingMs = 300;
// In a busy queue most waits are shorter, and taking turns would only slow them.
constexpr uint64_t kWaitBeforeSaving = 5 * kMillisecond;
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

void end_lapsed_saving(const QueueView& view, const QueueBlocks& blocks) {
  if (const SavedRoom saved = view.control.saved; !holds_now(saved)) end_saving(view, blocks, saved);
}

bool RoomTurn::is_behind_another() const {
  const SavedRoom saved = view_.control.saved;
  return holds_now(saved) && (since_ns_ == 0 || static_cast<int32_t>(low_ms(since_ns_) - saved.since_ms) > 0);
}

void RoomTurn::go_on_waiting() {
  const uint64_t now = now_ns();
  const uint32_t before = std::exchange(departures_, departures());
  const bool some_left = departures_ != before;
  if (since_ns_ == 0) {
    since_ns_ = now;
  } else if (some_left && fits_between_stuck()) {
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
      if (word.deliveries > 0 && word.state != BlockState::kFree) stuck_.push_back({block, word});
    }
    stop_saving();
  }
}

// If it does not, saving would hold up the others for nothing.
bool RoomTurn::fits_between_stuck() const {
  uint32_t start = 0;
  for (const Run& run : stuck_) {
    const auto is_its = [&](BlockWord word) {
      return word.serial == run.word.serial && blocks_.is_taken(word);
    };
    if (!is_its(view_.words[run.block])) continue;
    if (run.block >= start + count_) return true;
    for (start = run.block; start < view_.words.size() && is_its(view_.words[start]);) ++start;
  }
  return view_.words.size() >= start + count_;
}

void RoomTurn::stop_saving() { end_saving(view_, blocks_, std::exchange(own_, {})); }

}  // namespace shmt
