#include "libshm/queue/delivery.hpp"

#include <cstring>

#include "libshm/base/user_text.hpp"
#include "libshm/queue/repair.hpp"

namespace shmt {

Delivery::Delivery(std::shared_ptr<Queue> queue, const Run& run, uint64_t forks)
    : PoolObject(queue->held().session(), 0, 0), queue_(std::move(queue)), claimed_(run), forks_(forks) {}

Delivery::~Delivery() {
  give_back();
  Run run = claimed_;
  run.word.state = BlockState::kAcknowledged;
  if (stage_ == Stage::kAcknowledged && is_own()) {
    if (run.word.deliveries == 1 && forks_ == fork_count()) {
      queue_->blocks().free(run);
      return;
    }
    queue_->blocks().linger(run);
  }
  const BlockWord word = queue_->view().words[run.block];
  if (word.serial != run.word.serial || word.state != BlockState::kLingering) return;
  try {
    free_unread(queue_->held(), queue_->view(), queue_->blocks());
  } catch (const std::exception&) {
    // The next repair tries again.
  }
}

const Delivery& Delivery::of(const Held& held) {
  const auto* delivery = dynamic_cast<const Delivery*>(held.memory.get());
  if (delivery == nullptr)
    fail(SHMT_INVALID_ARGUMENT, "object {} is not a queue's message", quote(held.key()));
  return *delivery;
}

RecordView Delivery::read_record() {
  const uint64_t offset = queue_->view().offset_of(claimed_.block);
  const uint64_t room = queue_->held().entry.bytes - offset;
  const std::byte* const start = queue_->object() + offset;
  MessageHeader header{};
  std::memcpy(&header, start, sizeof header);
  const uint64_t data_at = round_up(sizeof header + std::min(header.record_bytes, room), kTensorAlignment);
  if (data_at > room || header.data_bytes > room - data_at)
    fail(SHMT_UNSUPPORTED, "a message in queue {} has been overwritten", quote(queue_->held().key()));
  record_.assign(start + sizeof header, start + sizeof header + header.record_bytes);
  locate(queue_->held().entry.offset + offset + data_at, header.data_bytes);
  return {record_, header.data_bytes};
}

void Delivery::acknowledge() const {
  if (!is_own()) fail(SHMT_INVALID_ARGUMENT, "the message is the parent process's to acknowledge");
  Run run = claimed_;
  Stage before = Stage::kClaimed;
  if (stage_.compare_exchange_strong(before, Stage::kAcknowledged) && !queue_->blocks().acknowledge(run))
    stage_ = Stage::kGivenBack;
  if (stage_ == Stage::kGivenBack) fail(SHMT_ABORTED, "the message has gone back to its queue");
}

void Delivery::give_back() const noexcept {
  Stage before = Stage::kClaimed;
  if (is_own() && stage_.compare_exchange_strong(before, Stage::kGivenBack))
    queue_->blocks().give_back(claimed_, claimed_.word.who);
}

}  // namespace shmt
